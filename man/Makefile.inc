dist_man_MANS = man/kshmem.7 man/kshmem-bench.1 man/kshmem-info.1 man/oshcc.1 man/oshrun.1
