#pragma once

// Shares out the time that a program's kernels may be tuned for.

namespace fastnet {

// $FASTNET_TUNING_SECONDS, or else 10. Throws an InputError if that is not a number of seconds.
double tuning_seconds();

class TuningBudget {
 public:
  explicit TuningBudget(double seconds) : seconds_(seconds) {}

  // Announces a problem. Its weight is above 0, and in proportion to its share of a step.
  void add(double weight);
  // The seconds for an announced problem, when `elapsed` have been spent. Half of what is left goes
  // by weight and half in equal parts, so what one problem leaves passes to the others.
  double take(double weight, double elapsed);

 private:
  double seconds_;
  double weight_left_ = 0;
  int problems_left_ = 0;
};

}  // namespace fastnet
