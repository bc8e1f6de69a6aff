// The loader's metrics, as the keyword arguments of python/proto/training_metrics.proto's messages.

#include "python/native/bindings.h"
#include "tabiya/leela/loader/metrics_json.h"

namespace tabiya::python {
namespace {

using leela::MetricsHistory;

nb::object object_of(const nlohmann::ordered_json& json) {
  if (json.is_string()) return text_of(json.get<std::string>());
  if (json.is_number_integer()) return nb::int_(json.get<int64_t>());
  if (json.is_number()) return nb::float_(json.get<double>());
  if (json.is_array()) {
    nb::list items;
    for (const auto& item : json) items.append(object_of(item));
    return items;
  }
  nb::dict fields;
  for (const auto& [key, value] : json.items()) fields[key.c_str()] = object_of(value);
  return fields;
}

nb::object stages_of(const leela::LoaderMetrics& metrics) {
  return object_of(leela::stage_metrics_json(metrics));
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
