#include "tabiya/leela/loader/metrics_json.h"

#include <utility>

namespace tabiya::leela {
namespace {

using Json = nlohmann::ordered_json;

template <class Number>
Json statistics_json(const Statistics& numbers) {
  if (numbers.count == 0) return {{"count", 0}};
  return {{"min", static_cast<Number>(numbers.min)},
          {"max", static_cast<Number>(numbers.max)},
          {"sum", static_cast<Number>(numbers.sum)},
          {"count", numbers.count},
          {"latest", static_cast<Number>(numbers.latest)}};
}

Json::array_t named_list(const auto& map, const auto& fields_of) {
  Json::array_t list;
  for (const auto& [name, metric] : map) {
    list.emplace_back(Json{{"name", name}}).update(fields_of(metric));
  }
  return list;
}

Json stage_json(const StageMetrics& stage) {
  Json::array_t queues;
  for (const QueueMetric& queue : stage.queues) {
    queues.emplace_back(Json{{"name", queue.name},
                             {"put_count", queue.put_count},
                             {"get_count", queue.get_count},
                             {"drop_count", queue.drop_count},
                             {"queue_fullness", statistics_json<int64_t>(queue.fullness)},
                             {"queue_capacity", queue.capacity}});
  }
  const auto load = [](const LoadMetric& metric) {
    return Json{{"load_seconds", metric.load_seconds}, {"total_seconds", metric.total_seconds}};
  };
  const auto count = [](int64_t number) { return Json{{"count", number}}; };
  const auto gauge = [](const Gauge& level) {
    Json fields = {{"value", level.value}};
    if (level.capacity) fields.push_back({"capacity", *level.capacity});
    return fields;
  };
  Json json = {{"name", stage.name},
               {"load_metrics", named_list(stage.loads, load)},
               {"queue_metrics", std::move(queues)},
               {"count_metrics", named_list(stage.counts, count)},
               {"gauge_metrics", named_list(stage.gauges, gauge)},
               {"statistics_metrics", named_list(stage.statistics, statistics_json<double>)}};
  if (stage.last_chunk_key) json.push_back({"last_chunk_key", *stage.last_chunk_key});
  if (stage.anchor) json.push_back({"anchor", *stage.anchor});
  return json;
}

}  // namespace

Json stage_metrics_json(const LoaderMetrics& metrics) {
  Json::array_t stages;
  for (const StageMetrics& stage : metrics.stages) stages.emplace_back(stage_json(stage));
  return stages;
}

}  // namespace tabiya::leela
