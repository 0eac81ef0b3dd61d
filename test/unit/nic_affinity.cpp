// The network device and the cores nearest a GPU, on a machine that hwloc reads from a file.
#include "src/net/nic_affinity.hpp"

#include <criterion/criterion.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "src/memory/host_backing.hpp"
#include "src/net/gpu_locality.hpp"
#include "src/support/cores.hpp"
#include "src/support/text.hpp"

using namespace kshmem;

namespace {

std::string object(const std::string& type, const char* cpus, const std::string& inside, const char* index = "0",
                   const char* nodes = "0x1") {
  return text("<object type='", type, "' os_index='", index, "' cpuset='", cpus, "' complete_cpuset='", cpus,
              "' nodeset='", nodes, "' complete_nodeset='", nodes, "'>", inside, "</object>");
}

std::string device(const char* bus, const std::string& inside = "") {
  return text("<object type='PCIDev' pci_busid='0000:", bus, ":00.0' pci_type='0207 [15b3:1021] [0000:0000] 00'>",
              inside, "</object>");
}

std::string host_bridge(const char* buses, const std::string& inside) {
  return text("<object type='Bridge' bridge_type='0-1' depth='0' bridge_pci='0000:[", buses, "]'>", inside,
              "</object>");
}

// hwloc reads it for as long as the result lives.
Descriptor describe_machine(const std::string& inside, const char* nodes = "0x1") {
  std::string machine = text("<?xml version='1.0' encoding='UTF-8'?>\n<topology version='2.0'>",
                             object("Machine", "0x3", inside, "0", nodes), "</topology>\n");
  std::ranges::replace(machine, '\'', '"');
  Descriptor file(memfd_create("test", MFD_CLOEXEC));
  const std::string path = text("/proc/self/fd/", file.get());
  std::ofstream(path) << machine;
  setenv("HWLOC_XMLFILE", path.c_str(), 1);
  return file;
}

}  // namespace

Test(nearness, threads_start_on_the_gpus_numa_node_and_their_creator_stays_free, .timeout = 30) {
  const std::string before = usable_cores();
  if (!before.starts_with("11")) cr_skip_test("it needs the cores 0 and 1");
  const auto package = [](const char* bit, const char* index, const std::string& devices) {
    return object("Package", bit, object("NUMANode", bit, "", index, bit) + object("PU", bit, "", index, bit) + devices,
                  index, bit);
  };
  const Descriptor file =
      describe_machine(package("0x1", "0", "") + package("0x2", "1", host_bridge("80-8f", device("81"))), "0x3");
  setenv("HWLOC_THISSYSTEM", "1", 1);
  const GpuLocality locality("0000:81:00.0");
  std::string seen;
  const auto start = [&] { std::jthread([&] { seen = usable_cores(); }); };
  locality.start_threads(start, 1);
  cr_expect(seen == "01" && usable_cores().starts_with("11"), "%s", seen.c_str());
  locality.start_threads(start, 2);
  cr_expect(seen.starts_with("11"));
}

Test(nearness, a_shared_bridge_beats_a_shared_package, .timeout = 30) {
  const std::string first =
      object("PU", "0x1", "") + host_bridge("10-1f", device("11") + device("12")) + host_bridge("20-2f", device("21"));
  const std::string second =
      object("PU", "0x2", "", "1") + host_bridge("80-8f", device("81")) +
      host_bridge("90-9f", device("91") + device("92", "<object type='OSDev' name='mlx5_7' osdev_type='3'/>"));
  const Descriptor file = describe_machine(object("NUMANode", "0x3", "") + object("Package", "0x1", first) +
                                           object("Package", "0x2", second, "1"));

  const std::vector<NetworkDevice> devices{
      {"a", "0000:21:00.0"}, {"b", "0000:91:00.0"}, {"mlx5_7:1", ""}, {"c", "0000:12:00.0"}};
  const auto best = [&](const char* gpu) {
    DeviceRanking ranking = rank_devices(devices, gpu, "/nonexistent");
    ranking.order.resize(ranking.equals);
    return ranking.order;
  };
  using Places = std::vector<std::size_t>;
  cr_expect(best("0000:11:00.0") == Places{3});
  cr_expect((best("0000:81:00.0") == Places{1, 2}));
  cr_expect((best("") == Places{0, 1, 2, 3}));
}

Test(nearness, only_live_ports_of_the_fastest_kind_are_equals, .timeout = 30) {
  const std::filesystem::path sysfs = std::filesystem::temp_directory_path() / text("kshmem-sysfs-", getpid());
  std::vector<NetworkDevice> devices;
  const auto add = [&](const char* rate, const char* layer, const char* state) {
    const std::string name = text("mlx5_", devices.size());
    const std::filesystem::path port = sysfs / name / "ports/1";
    std::filesystem::create_directories(port);
    for (const auto& [file, line] : {std::pair{"rate", rate}, {"link_layer", layer}, {"state", state}})
      std::ofstream(port / file) << line << '\n';
    devices.push_back({devices.size() % 2 == 0 ? name : name + ":1"});
  };
  add("25 Gb/sec (1X EDR)", "Ethernet", "4: ACTIVE");
  add("400 Gb/sec (4X NDR)", "InfiniBand", "4: ACTIVE");
  add("400 Gb/sec (4X NDR)", "Ethernet", "4: ACTIVE");
  add("400 Gb/sec (4X NDR)", "InfiniBand", "1: DOWN");
  add("400 Gb/sec (4X NDR)", "InfiniBand", "4: ACTIVE");
  const DeviceRanking ranking = rank_devices(devices, "", sysfs);
  std::filesystem::remove_all(sysfs);
  cr_expect((ranking.equals == 2 && ranking.order == std::vector<std::size_t>{1, 4, 2, 0, 3}));
}
