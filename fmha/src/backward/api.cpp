#include <algorithm>

#include <tcgen05/launch.hpp>

#include "api/pointers.hpp"
#include "backward/finish.hpp"
#include "backward/plan.hpp"
#include "backward/prepare.hpp"
#include "backward/validate.hpp"
#include "load/tensor_maps.hpp"
#include "problem/rules.hpp"

namespace fmha {
namespace detail::backward {
namespace {

Status find_device_of(const Arguments& arguments, const Gradients& gradients, DeviceInfo& device) {
  return detail::find_device_of(arguments,
                                {{"dout.data", data_of(gradients.dout)},
                                 {"dlse", is_empty(arguments.q.shape) ? nullptr : gradients.dlse},
                                 {"dq.data", data_of(gradients.dq)},
                                 {"dk.data", data_of(gradients.dk)},
                                 {"dv.data", data_of(gradients.dv)},
                                 {"dsinks", gradients.dsinks},
                                 {"dbias.data", data_of(gradients.dbias)},
                                 {"dropout.seed", gradients.dropout.seed}},
                                device);
}

Call call_of(const Arguments& arguments, const DeviceInfo& device, CUstream_st* stream = nullptr) {
  return {.arguments = arguments,
          .problem = make_problem(arguments),
          .device = device,
          .stream = stream,
          .has_workspace = true};
}

std::size_t count_workspace(const Arguments& arguments, const Gradients* gradients) {
  DeviceInfo device;
  const NamedPointer q{"q.data", arguments.q.data};
  if (!validate_problem(arguments, gradients).ok() || !find_device({&q, 1}, device).ok()) return 0;
  return make_plan(call_of(arguments, device), gradients, {}).workspace_bytes;
}

// A pass that is ready to be enqueued.
class PassLaunch {
 public:
  Status prepare(const Call& call, const Plan& plan, const Gradients& gradients, Pass pass) {
    const Arguments& arguments = call.arguments;
    const bool by_keys = is_by_keys(pass);
    const Side& side = by_keys ? plan.problem.keys : plan.problem.queries;
    const bool is_bf16 = arguments.q.type == Type::bf16;
    const auto select = call.device.is_hopper()
                            ? (is_bf16 ? hopper_bf16_kernel : hopper_fp16_kernel)
                            : (is_bf16 ? blackwell_bf16_kernel : blackwell_fp16_kernel);
    kernel_ = select(pass, plan.problem.width);
    params_.problem = plan.problem;
    params_.of_gradients = by_keys ? plan.dk : Target{gradients.dq, 0};
    params_.of_weights = by_keys ? plan.dv : Target{arguments.out, 0};
    params_.splits = by_keys ? plan.key_splits : 1;
    params_.work_tiles = side.tile_count * side.heads * params_.splits;
    if (params_.work_tiles == 0) return {};
    params_.order = tile_order(plan.problem, pass, call.device.sms);

    const Input of_queries[] = {arguments.q, gradients.dout};
    const Input of_keys[] = {arguments.k, arguments.v};
    const auto encode = [&](const Input& tensor, int rows, CUtensorMap& map) {
      if (is_empty(tensor.shape)) return Status{};  // There are no steps then.
      const auto tile = layout::smem_tile(tensor.type, rows, plan.problem.width, layout::Major::k);
      return encode_kv_map(tile, tensor, rows, map);
    };
    for (int i = 0; i < 2; ++i) {
      const Status status = first_failure(
          {encode((by_keys ? of_keys : of_queries)[i], kernel_.stationary_rows,
                  params_.stationary[i]),
           encode((by_keys ? of_queries : of_keys)[i], kernel_.step_rows, params_.streamed[i])});
      if (!status.ok()) return status;
    }
    return {};
  }

  Status enqueue(const Call& call, Launch launch) {
    if (params_.work_tiles == 0) return {};
    params_.launch = launch;
    return tcgen05::launch(
        kernel_.function,
        {.grid = static_cast<unsigned>(std::min(params_.work_tiles, call.device.sms)),
         .block = static_cast<unsigned>(kernel_.threads),
         .shared_bytes = static_cast<std::size_t>(kernel_.shared_bytes),
         .dependent = true,
         .stream = call.stream},
        params_);
  }

 private:
  PassKernel kernel_{};
  PassParams params_{};
};

// Runs each in turn, until one fails.
Status in_turn(const auto&... actions) {
  Status status;
  static_cast<void>(((status = actions()).ok() && ...));
  return status;
}

Status enqueue_backward(const Call& call, const Plan& plan, const Gradients& gradients) {
  const Problem& problem = plan.problem;
  const bool is_wide = problem.width == kMaxWidth;
  const bool is_split = plan.key_splits > 1;
  PassLaunch fused;
  PassLaunch queries;
  PassLaunch keys;
  PassLaunch values;
  return in_turn(
      [&] { return plan.is_fused ? fused.prepare(call, plan, gradients, Pass::fused) : Status{}; },
      [&] { return queries.prepare(call, plan, gradients, Pass::dq); },
      [&] { return keys.prepare(call, plan, gradients, is_wide ? Pass::dk : Pass::dk_dv); },
      [&] { return is_wide ? values.prepare(call, plan, gradients, Pass::dv) : Status{}; },
      [&] { return plan.bias_blocks.launch(call, problem.masks); },
      [&] { return prepare(problem, call.arguments, gradients.dout, call.stream); },
      [&] { return fused.enqueue(call, Launch::fused); },
      [&] {
        if (!plan.is_fused) return Status{};
        return finish_fused_dq(problem, call.arguments.q.type, gradients.dq, call.stream);
      },
      [&] { return queries.enqueue(call, Launch::queries); },
      [&] { return queries.enqueue(call, Launch::queries_again); },
      [&] { return keys.enqueue(call, Launch::keys); },
      [&] { return values.enqueue(call, Launch::values); },
      [&] {
        return is_split ? add_splits(plan.dk, plan.key_splits, gradients.dk, call.stream)
                        : Status{};
      },
      [&] {
        return is_split ? add_splits(plan.dv, plan.key_splits, gradients.dv, call.stream)
                        : Status{};
      },
      [&] {
        if (gradients.dsinks == nullptr) return Status{};
        return write_sink_gradients(problem, gradients.dsinks, call.stream);
      },
      [&] {
        if (gradients.dbias.data == nullptr) return Status{};
        return write_bias_gradient(problem, call.arguments, gradients, call.stream);
      });
}

// The ordinary forward pass finds the LSE, and the output pass then overwrites its output.
Status enqueue_dropout(const Call& call, const Plan& plan) {
  PassLaunch output;
  return in_turn([&] { return output.prepare(call, plan, {}, Pass::out); },
                 [&] { return forward(call.arguments, call.stream); },
                 [&] { return plan.bias_blocks.launch(call, plan.problem.masks); },
                 [&] { return prepare(plan.problem, call.arguments, {}, call.stream); },
                 [&] { return output.enqueue(call, Launch::queries); });
}

// Checks all that can be refused, and then calls `enqueue(call, plan)` on the tensors' device.
Status run(const Arguments& arguments, const Gradients* gradients, const Dropout& dropout,
           CUstream_st* stream, const auto& enqueue) {
  DeviceInfo device;
  if (Status status = validate(arguments, gradients, dropout); !status.ok()) return status;
  const Gradients pointers = gradients != nullptr ? *gradients : Gradients{.dropout = dropout};
  if (Status status = find_device_of(arguments, pointers, device); !status.ok()) return status;
  const Call call = call_of(arguments, device, stream);
  const Plan plan = make_plan(call, gradients, dropout);
  if (!plan.status.ok()) return plan.status;
  Rules rules;
  rules.require(arguments.workspace.bytes >= plan.workspace_bytes, "workspace.bytes is ",
                arguments.workspace.bytes, " but must be at least ",
                gradients != nullptr ? "backward" : "dropout", "_workspace_bytes(), which is ",
                plan.workspace_bytes);
  if (!rules.status().ok()) return rules.status();
  ContextScope scope;
  if (Status status = scope.enter(device); !status.ok()) return status;
  return enqueue(call, plan);
}

}  // namespace
}  // namespace detail::backward

Status supports_backward(const Arguments& arguments, const Gradients& gradients,
                         std::optional<int> compute_capability) {
  using namespace detail::backward;
  if (Status status = validate_problem(arguments, &gradients); !status.ok()) return status;
  detail::DeviceInfo device{.capability = compute_capability.value_or(0), .sms = 1};
  const Status found = compute_capability ? detail::check_capability(*compute_capability)
                                          : detail::find_device({}, device);
  return found.ok() ? make_plan(call_of(arguments, device), &gradients, {}).status : found;
}

std::size_t backward_workspace_bytes(const Arguments& arguments, const Gradients& gradients) {
  return detail::backward::count_workspace(arguments, &gradients);
}

Status backward(const Arguments& arguments, const Gradients& gradients, CUstream_st* stream) {
  using namespace detail::backward;
  return run(arguments, &gradients, gradients.dropout, stream,
             [&](const detail::Call& call, const Plan& plan) {
               return enqueue_backward(call, plan, gradients);
             });
}

std::size_t dropout_workspace_bytes(const Arguments& arguments) {
  const std::size_t own = detail::backward::count_workspace(arguments, nullptr);
  return own == 0 ? 0 : std::max(own, workspace_bytes(arguments));
}

Status forward_with_dropout(const Arguments& arguments, const Dropout& dropout,
                            CUstream_st* stream) {
  using namespace detail::backward;
  return run(arguments, nullptr, dropout, stream, [&](const detail::Call& call, const Plan& plan) {
    return dropout.probability == 0 ? forward(arguments, stream) : enqueue_dropout(call, plan);
  });
}

}  // namespace fmha
