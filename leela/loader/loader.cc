#include "tabiya/leela/loader/loader.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "tabiya/leela/loader/stream.h"

namespace tabiya::leela {

class Loader::Graph {
 public:
  Graph(const LoaderSpec& spec, LoaderOptions options) : options_(std::move(options)) {
    options_.threads = std::max(options_.threads, 1);
    if (!options_.notice) options_.notice = [](const std::string&) {};
    if (!options_.warning) options_.warning = [](const std::string&) {};
    for (const auto& [alias, port] : spec.outputs) {
      const Chain& chain = chains_[alias] = chain_to(spec, port);
      catalogs_.try_emplace(chain.directory, chain.directory, options_);
    }
  }

  /// Made at first use, since a window that nobody reads need not have its tars indexed.
  Stream& stream(const std::string& alias) {
    const auto chain = chains_.find(alias);
    if (chain == chains_.end()) {
      throw std::invalid_argument("Loader: no output has the alias \"" + alias + "\"");
    }
    return streams_
        .try_emplace(alias, catalogs_.at(chain->second.directory), chain->second, options_)
        .first->second;
  }

 private:
  LoaderOptions options_;
  std::map<std::string, Chain> chains_;      ///< By alias.
  std::map<std::string, Catalog> catalogs_;  ///< By folder.
  std::map<std::string, Stream> streams_;    ///< By alias.
};

Loader::Loader(const LoaderSpec& spec, const LoaderOptions& options)
    : graph_(std::make_unique<Graph>(spec, options)) {}

Loader::~Loader() = default;

BatchSource& Loader::stream(const std::string& alias) { return graph_->stream(alias); }

void Loader::each_position_once(const std::string& alias,
                                const std::function<bool(const Batch&)>& visit) {
  graph_->stream(alias).each_position_once(visit);
}

LoaderCounts Loader::counts(const std::string& alias) const {
  return graph_->stream(alias).counts();
}

}  // namespace tabiya::leela
