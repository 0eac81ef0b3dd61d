dist_man_MANS = man/kshmem.7 man/kshmem-bench.1 man/kshmem-check.1 man/kshmem-info.1 man/oshcc.1 man/oshrun.1

# Section 3 is made from these and the headers, so that it has every name.
call_pages = $(addprefix man/calls/,shmem_active_set.3 shmem_atomic.3 shmem_barrier_all.3 shmem_broadcast.3 shmem_ctx.3 \
  shmem_init.3 shmem_iput.3 shmem_malloc.3 shmem_my_pe.3 shmem_put.3 \
  shmem_put_signal.3 shmem_quiet.3 shmem_reduce.3 shmem_set_lock.3 shmem_team.3 \
  shmem_wait_until.3 shmemx_call.3 shmemx_launch.3 shmemx_plan.3 shmemx_gpu_device.3 shmemx_set_error_handler.3)
EXTRA_DIST += $(call_pages) man/names.in man/pages.awk
list_calls = $(CC) -E -P -I$(srcdir)/include -I$(srcdir) -x c $(srcdir)/man/names.in
noinst_DATA += install/man3.tar
install/man3.tar: $(call_pages) man/names.in man/pages.awk $(public_headers)
	$(AM_V_GEN)rm -rf install/man3 && $(MKDIR_P) install/man3 && \
	  $(list_calls) >install/all-calls && $(list_calls) -DONE_TYPE >install/plain-calls && \
	  $(AWK) -v out=install/man3 -f $(srcdir)/man/pages.awk $(call_pages:%=$(srcdir)/%) part=all install/all-calls \
	    part=one install/plain-calls part=generics $(srcdir)/include/kshmem/generics.h && \
	  chmod -R a+rX install/man3 && tar -cf $@ -C install man3

install-data-local: install/man3.tar
	$(MKDIR_P) '$(DESTDIR)$(mandir)'
	tar -xopf $< -C '$(DESTDIR)$(mandir)'
.PHONY: uninstall-calls
uninstall-calls: install/man3.tar
	tar -tf $< | grep -v '/$$' | (cd '$(DESTDIR)$(mandir)' && xargs rm -f)
