#include "tabiya/leela/run/ranks/job.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "tabiya/engine/base/threads.h"

namespace tabiya::leela {
namespace {

/// A 1 for each processor that this process may run on, and a 0 for the others.
std::string affinity() {
  cpu_set_t set;
  CPU_ZERO(&set);
  sched_getaffinity(0, sizeof set, &set);
  std::string mask;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor)
    mask += CPU_ISSET(processor, &set) ? '1' : '0';
  return mask;
}

bool is_pinned() {
  const std::string mask = affinity();
  std::set<std::string> cores;
  for (size_t at = mask.find('1'); at != std::string::npos; at = mask.find('1', at + 1)) {
    std::string siblings = std::to_string(at);
    std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", at)) >>
        siblings;
    cores.insert(siblings);
  }
  return cores.size() == 1 && std::ranges::count(mask, '1') < sysconf(_SC_NPROCESSORS_ONLN);
}

bool overlap(const std::string& a, const std::string& b) {
  return !std::ranges::equal(a, b, [](char own, char other) { return own == '0' || other == '0'; });
}

}  // namespace

int RankJob::ranks_on_host() const {
  if (group == nullptr) return 1;
  return static_cast<int>(std::ranges::count(group->hosts(), group->hosts().at(group->rank())));
}

int RankJob::rank_on_host() const {
  if (group == nullptr) return 0;
  const auto own = group->hosts().begin() + group->rank();
  return static_cast<int>(std::count(group->hosts().begin(), own, *own));
}

RankShare RankJob::share(const Config& config) const {
  if (group == nullptr) return {};
  return {group->rank(), group->size(), config.model.batch_multiple()};
}

Fingerprint RankJob::fingerprint(const Config& config) const {
  Fingerprint all = fingerprint_of(config);
  all.insert(flags.begin(), flags.end());
  return all;
}

void warn_if_pinned(distributed::Group& group, RunListener& listener) {
  const std::vector<std::string> all = group.gather(is_pinned() ? "pinned" : "");
  const auto first = std::ranges::find(all, "pinned");
  if (first == all.end()) return;
  listener.warning(
      fmt::format("the launcher has pinned {} of {} ranks to one core, such as {}\n"
                  "  fix: use mpirun --bind-to none, or srun --cpus-per-task N",
                  std::ranges::count(all, "pinned"), all.size(),
                  group.name_of(static_cast<int>(first - all.begin()))));
}

int fair_threads(distributed::Group& group) {
  const std::vector<std::string> masks = group.exchange(affinity());
  const int own = group.rank();
  int rivals = 0;
  for (int rank = 0; rank < group.size(); ++rank)
    rivals += group.hosts()[rank] == group.hosts()[own] && overlap(masks[rank], masks[own]) ? 1 : 0;
  int threads = usable_cores() / std::max(rivals, 1);
  for (const std::string& other : group.exchange(std::to_string(threads)))
    threads = std::min(threads, std::stoi(other));
  return std::max(threads, 1);
}

}  // namespace tabiya::leela
