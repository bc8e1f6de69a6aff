#pragma once

#include "tabiya/leela/infer/predictor.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/spec/training_spec.h"

namespace tabiya::leela {

/// Another net, whose outputs become targets. Its first head of each kind answers.
class Teacher {
 public:
  /// It computes in the student's type. Throws an Error if the net cannot be read, or lacks a head
  /// that has a share.
  Teacher(const TeacherSpec& spec, const ModelSpec& student, Device device);

  /// Returns the same positions, with the teacher's outputs mixed into their targets. They are on
  /// the teacher's device, which is not waited for.
  Batch teach(const Batch& batch) const;

 private:
  Teacher(TeacherSpec spec, const ModelSpec& student, const Net& net, Device device);

  Tensor taught_policy(const Batch& batch, const Tensor& logits) const;
  Tensor taught_values(const Batch& batch, const Prediction& outputs) const;

  TeacherSpec spec_;
  Device device_;
  bool reads_twins_;
  Predictor predictor_;
};

}  // namespace tabiya::leela
