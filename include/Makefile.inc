include_HEADERS = include/shmem.h include/shmemx.h include/pshmem.h
mppincludedir = $(includedir)/mpp
mppinclude_HEADERS = include/mpp/shmem.h include/mpp/shmemx.h include/mpp/pshmem.h
kshmeminclude_HEADERS = \
  include/kshmem/added_types.h \
  include/kshmem/calls.h \
  include/kshmem/families.h \
  include/kshmem/forms.h \
  include/kshmem/generics.h \
  include/kshmem/launch.hpp \
  include/kshmem/overloads.h \
  include/kshmem/shims.h \
  include/kshmem/tables.h \
  include/kshmem/types.h
