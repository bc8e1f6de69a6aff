// The loader's metrics, as the keyword arguments of python/proto/training_metrics.proto's messages.

#include "tabiya/leela/loader/metrics.h"

#include "python/native/bindings.h"

namespace tabiya::python {
namespace {

using leela::MetricsHistory;

template <class Number>
nb::dict statistics_of(const leela::Statistics& numbers) {
  nb::dict fields;
  fields["count"] = numbers.count;
  if (numbers.count == 0) return fields;
  fields["min"] = static_cast<Number>(numbers.min);
  fields["max"] = static_cast<Number>(numbers.max);
  fields["sum"] = static_cast<Number>(numbers.sum);
  fields["latest"] = static_cast<Number>(numbers.latest);
  return fields;
}

nb::dict fields_of(const leela::Statistics& numbers) { return statistics_of<double>(numbers); }

nb::dict fields_of(int64_t count) {
  nb::dict fields;
  fields["count"] = count;
  return fields;
}

nb::dict fields_of(const leela::LoadMetric& load) {
  nb::dict fields;
  fields["load_seconds"] = load.load_seconds;
  fields["total_seconds"] = load.total_seconds;
  return fields;
}

nb::dict fields_of(const leela::Gauge& gauge) {
  nb::dict fields;
  fields["value"] = gauge.value;
  if (gauge.capacity) fields["capacity"] = *gauge.capacity;
  return fields;
}

nb::dict fields_of(const leela::QueueMetric& queue) {
  nb::dict fields;
  fields["name"] = text_of(queue.name);
  fields["put_count"] = queue.put_count;
  fields["get_count"] = queue.get_count;
  fields["drop_count"] = queue.drop_count;
  fields["queue_fullness"] = statistics_of<int64_t>(queue.fullness);
  fields["queue_capacity"] = queue.capacity;
  return fields;
}

nb::list named_list(const auto& metrics) {
  nb::list list;
  for (const auto& [name, metric] : metrics) {
    const nb::dict fields = fields_of(metric);
    fields["name"] = text_of(name);
    list.append(fields);
  }
  return list;
}

nb::list stages_of(const leela::LoaderMetrics& metrics) {
  nb::list stages;
  for (const leela::StageMetrics& stage : metrics.stages) {
    nb::list queues;
    for (const leela::QueueMetric& queue : stage.queues) queues.append(fields_of(queue));
    nb::dict fields;
    fields["name"] = text_of(stage.name);
    fields["load_metrics"] = named_list(stage.loads);
    fields["queue_metrics"] = queues;
    fields["count_metrics"] = named_list(stage.counts);
    fields["gauge_metrics"] = named_list(stage.gauges);
    fields["statistics_metrics"] = named_list(stage.statistics);
    if (stage.last_chunk_key) fields["last_chunk_key"] = text_of(*stage.last_chunk_key);
    if (stage.anchor) fields["anchor"] = text_of(*stage.anchor);
    stages.append(fields);
  }
  return stages;
}

}  // namespace

void bind_metrics(nb::module_& module) {
  nb::class_<MetricsHistory>(module, "Metrics")
      .def("bucket",
           [](const MetricsHistory& history, double seconds, bool has_pending) {
             return nb::make_tuple(stages_of(history.last_bucket(seconds)),
                                   history.seconds_since_bucket(seconds, has_pending));
           })
      .def("ending_now", [](const MetricsHistory& history, double seconds, bool has_pending) {
        const leela::LoaderMetrics metrics = history.ending_now(seconds, has_pending);
        return nb::make_tuple(stages_of(metrics), metrics.seconds);
      });
}

}  // namespace tabiya::python
