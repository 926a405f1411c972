#include <nlohmann/json.hpp>

#include "fastnet/checkpoint/record.h"

namespace fastnet::checkpoint {

std::string Record::json() const {
  using Json = nlohmann::ordered_json;
  Json object = Json::object();
  for (const auto& [key, value] : fields_) {
    object[key] = std::visit(
        []<class T>(const T& held) {
          if constexpr (std::is_same_v<T, std::monostate>) {
            return Json();
          } else {
            return Json(held);
          }
        },
        value);
  }
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace fastnet::checkpoint
