# Edits clang's output so that other releases of LLVM can link it, whatever their target and options.

# A function that differs from its caller in these is not inlined.
/^attributes /s/ "(target-cpu|target-features|frame-pointer)"="[^"]*"//g

# This flag says whether CUDA's mathematics flushes denormals. We use none of it, and two values cannot be linked.
/^!/s/nvvm-reflect-ftz/unused/

# Triton 3.6 aborts on some functions that take a structure by value. In C++ the caller has made a copy already, so a
# plain pointer to that does the same. The public functions keep their convention.
/@nvshmem/!s/ byval\(%("[^"]*"|[^)]*)\)//g
