#pragma once

// Remembers on disk which kernel was fastest for a problem, in a small file per problem.
// Losing the cache costs only time, so a missing, damaged or unwritable one is never an error.

#include <optional>
#include <string>

namespace fastnet {

struct TuningChoice {
  size_t index = 0;  // among the candidates
  std::string name;  // to check that the index still means the same
};

class TuningCache {
 public:
  // Keeps other processes that share the cache waiting for as long as it lives.
  class Turn {
   public:
    explicit Turn(const std::string& lock_path);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    int descriptor_;
  };

  // $FASTNET_CACHE_DIR, or else fastnet in $XDG_CACHE_HOME or ~/.cache. Empty if none is set.
  static std::string default_directory();

  explicit TuningCache(std::string problem, std::string directory = default_directory());

  std::optional<TuningChoice> find() const;
  void store(const TuningChoice& choice) const;
  Turn wait_for_turn() const;

 private:
  std::string path() const;

  std::string problem_;
  std::string directory_;
};

}  // namespace fastnet
