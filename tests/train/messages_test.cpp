#include "fastnet/cluster/messages.h"

#include "tests/support/catch.h"

namespace fastnet::cluster {
namespace {

TEST_CASE("a message is read only as its own type, and only whole") {
  const StepStats sent{.batch = 7, .samples = 3, .skipped = {4, 9}, .memory = {10, 20}};
  const dist::Message message{kStepStats.kind, encode(sent)};
  const StepStats got = kStepStats.read(message);
  CHECK(got.batch == 7);
  CHECK(got.skipped == sent.skipped);
  CHECK(got.memory.device == 20);

  CHECK_THROWS_WITH(kAssignment.read(message), ContainsSubstring("expected the message \"assign"));
  CHECK_THROWS_WITH(kStepStats.read({message.kind, message.body + "x"}),
                    ContainsSubstring("is too long"));
  CHECK_THROWS_WITH(kStepStats.read({message.kind, message.body.substr(1)}),
                    ContainsSubstring("is cut off"));
}

}  // namespace
}  // namespace fastnet::cluster
