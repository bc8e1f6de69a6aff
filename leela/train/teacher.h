#pragma once

#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/train/evaluator.h"

namespace tabiya::leela {

/// Another net, whose opinions become targets. Its first head of each kind answers.
class Teacher {
 public:
  /// It computes in the student's type. Throws an Error if the net cannot be read, or lacks a head
  /// that has a share.
  Teacher(const TeacherSpec& spec, const ModelSpec& student, Device device);

  /// The same positions, with the targets mixed. It waits for the device.
  Batch teach(const Batch& batch) const;

 private:
  Teacher(TeacherSpec spec, const ModelSpec& student, const Net& net, Device device);

  Tensor taught_policy(const Batch& batch, const Tensor& logits) const;
  Tensor taught_values(const Batch& batch, const NamedTensors& outputs) const;

  TeacherSpec spec_;
  ModelSpec model_;
  bool reads_twins_;
  Evaluator evaluator_;
};

}  // namespace tabiya::leela
