# The device calls as LLVM bitcode, and a copy for Triton, in which a block makes each call.
bitcode_sources = device/bitcode/calls.cu device/bitcode/language.hpp device/bitcode/triton.hpp device/bitcode/portable.sed
EXTRA_DIST += $(bitcode_sources) device/bitcode/.clang-tidy

if HAVE_BITCODE
bitcodedir = $(libdir)
bitcode_DATA = install/libnvshmem_device.bc install/libkshmem_triton.bc

install/libkshmem_triton.bc: bitcode_flags = -DKSHMEM_FOR_TRITON
$(bitcode_DATA): $(bitcode_sources) $(public_headers)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	  $(BITCODE_CXX) $(BITCODE_TARGET) -std=c++17 $(warnings) -O2 -Xclang -disable-llvm-passes $(bitcode_flags) \
	    -I$(srcdir) -I$(srcdir)/include -emit-llvm -S $< -o $@.ll && \
	  LC_ALL=C sed -i -E -f $(srcdir)/device/bitcode/portable.sed $@.ll && \
	  $(BITCODE_CXX) --target=nvptx64-nvidia-cuda -w -Xclang -disable-llvm-passes -emit-llvm -c $@.ll -o $@ && rm $@.ll
endif
