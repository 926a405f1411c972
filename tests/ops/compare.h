#pragma once

// Comparing a back end with the reference executor. A fault fails the test without ending it, so
// that one run shows them all.

#include <string>

#include "tests/support/backends.h"
#include "tests/support/chain.h"

namespace fastnet::test {

// The relative error that rounding can explain.
double tolerance(Precision precision, bool rough);

// A line for each way in which `result` differs from the reference's; empty if it does not.
std::string faults(const Target& target, const Chain& chain, const Program& program,
                   const HostBatch& batch, const StepResult& result);

// Runs a full batch and a short one with every pass on, and again with every pass off. The second
// time it compares every tensor, so the first one named is where the fault lies.
void check(const Target& target, const std::string& name, const Chain& chain,
           Mode mode = Mode::train);

// A ReLU whose output the program keeps. The reference then passes the elements that the back end
// passed, so that values which rounding moves across zero do not call for a wider tolerance.
Value kept_relu(Graph& g, Value x);

// Compares a GPU's `pass` with the reference, both on and off, and checks that it alone brings the
// launch whose name holds `launch`. Our own kernels are chosen, and norms are folded at any size.
void check_pass(const Target& target, const std::string& name, const Chain& chain,
                bool Passes::*pass, const std::string& launch, Mode mode = Mode::train);

// Compares our own GPU kernels with the reference, with Passes::wgmma on and off. Norms are folded
// at any size.
void check_own_kernels(const Target& target, const std::string& name, const Chain& chain);

// tf32 differs from fp32 only in matrix products, and each convolution takes long to plan.
// So most cases leave it out.
inline bool is_tf32(const Target& target) { return target.precision == Precision::tf32; }

}  // namespace fastnet::test
