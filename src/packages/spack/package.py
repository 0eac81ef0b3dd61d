"""The Spack recipe, for Spack 1.0 and later. It installs the tarball that `make dist` left in the current folder."""

from pathlib import Path

from spack.package import conflicts, depends_on, variant, version
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage
from spack_repo.builtin.build_systems.cuda import CudaPackage
from spack_repo.builtin.build_systems.rocm import ROCmPackage


class Kshmem(AutotoolsPackage, CudaPackage, ROCmPackage):
    """OpenSHMEM whose puts, gets, atomics and collectives also work inside GPU kernels and on streams."""

    url = (Path.cwd() / "kshmem-0.1.0.tar.gz").as_uri()
    manual_download = True

    version("0.1.0")

    variant("ofi", default=True, description="The libfabric transport")
    variant("ucx", default=False, description="The UCX transport")
    variant("mlx5", default=False, description="Kernels that drive a ConnectX NIC")
    variant("mpi", default=False, description="Start NVSHMEM programs from an MPI communicator")
    variant("cpu", default=True, description="Emulate a GPU on the CPU")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("pmix@3:")
    depends_on("hwloc@2:")
    depends_on("libfabric@1.14:", when="+ofi")
    depends_on("ucx@1.12:", when="+ucx")
    depends_on("rdma-core@44:", when="+mlx5")
    depends_on("mpi", when="+mpi")
    depends_on("boost+context", when="+cpu")
    depends_on("cuda@12.3:", when="+cuda")
    depends_on("python@3.9:", type="run")

    conflicts("%gcc@:10", msg="kshmem needs C++20")
    conflicts("cuda_arch=none", when="+cuda", msg="name the GPUs, as in cuda_arch=90")

    def configure_args(self) -> list[str]:
        spec = self.spec
        args = [f"--with-pmix={spec['pmix'].prefix}", f"--with-hwloc={spec['hwloc'].prefix}", "--without-criterion"]
        for option, choice, package in [
            ("ofi", "+ofi", "libfabric"),
            ("ucx", "+ucx", "ucx"),
            ("mlx5", "+mlx5", "rdma-core"),
            ("mpi", "+mpi", "mpi"),
            ("cpu", "+cpu", "boost"),
            ("cuda", "+cuda", "cuda"),
            ("hip", "+rocm", "hip"),
        ]:
            args.append(f"--with-{option}={spec[package].prefix}" if spec.satisfies(choice) else f"--without-{option}")
        if spec.satisfies("+cuda"):
            args.append("CUDA_ARCH=" + ",".join(spec.variants["cuda_arch"].value))
        if spec.satisfies("+rocm"):
            args.append("HIP_ARCH=" + ",".join(spec.variants["amdgpu_target"].value))
        return args
