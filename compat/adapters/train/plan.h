#pragma once

namespace fastnet {

inline Plan make_plan(TrainOptions options, const NetworkSource& source, data::DataSet data,
                      std::optional<Preprocessing> preprocessing = {}) {
  return training::make_job_spec(std::move(options), source, std::move(data),
                                 std::move(preprocessing));
}
inline std::string encode_plan(const Plan& plan, Precision precision) {
  return training::encode_job_spec(plan, precision);
}
inline Plan decode_plan(const std::string& body, const TrainOptions& own) {
  return training::decode_job_spec(body, own);
}

}  // namespace fastnet
