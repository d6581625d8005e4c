#include "api/validate.hpp"
#include "problem/call.hpp"

namespace fmha {
namespace {

using detail::Call;
using detail::DeviceInfo;
using detail::Form;
using detail::Kernel;

Status check_for(const Arguments& arguments, const DeviceInfo& device) {
  if (!device.is_hopper() || arguments.p_storage == PStorage::automatic) return {};
  return {Status::Code::unsupported,
          "p_storage must be automatic on Hopper, whose kernel keeps P in registers"};
}

bool suits_dense_form(const Arguments& arguments, const Call& call) {
  constexpr int kTileRows = 128;
  constexpr int kKeysWorthSplitting = 2048;
  const detail::Problem& problem = call.problem;
  const bool has_unseen_keys =
      problem.band.first_key(0) > 0 || problem.band.keys < arguments.k.shape.seq;
  const double tiles =
      1.0 * problem.batch * problem.heads * detail::divide_up(problem.queries, kTileRows);
  const bool wants_splits =
      arguments.splits ? *arguments.splits > 1
                       : 2 * tiles <= call.device.sms && problem.band.keys >= kKeysWorthSplitting;
  return detail::is_uniform(arguments.sequences) &&
         detail::widest_dim(arguments) <= (call.device.is_hopper() ? 512 : 256) &&
         !detail::has_narrow_values(arguments) && problem.queries >= kTileRows &&
         !has_unseen_keys && !wants_splits && !arguments.batch_invariant;
}

Form choose_form(const Arguments& arguments, const Call& call) {
  if (arguments.p_storage == PStorage::smem || suits_dense_form(arguments, call))
    return Form::dense;
  const detail::Problem& problem = call.problem;
  const auto sequences = static_cast<double>(
      arguments.sequences.query_offsets != nullptr ? arguments.sequences.count : 1);
  const double rows_per_kv_head = 1.0 * problem.queries * problem.heads / problem.kv_heads;
  return rows_per_kv_head <= sequences * (call.device.is_hopper() ? 64 : 128) ? Form::decode
                                                                              : Form::general;
}

// All that follows from the shapes, for a q that is not empty.
struct Route {
  Call call;
  Form form;
  Kernel kernel{};
  std::size_t workspace_bytes = 0;
  Status status{};

  Route(const Arguments& arguments, const DeviceInfo& device, CUstream_st* stream,
        bool has_workspace)
      : call{.arguments = arguments,
             .problem = detail::make_problem(arguments),
             .batch = detail::Batch(),
             .device = device,
             .stream = stream},
        form(choose_form(arguments, call)) {
    if (form == Form::dense) {
      kernel = device.is_hopper() ? detail::dense_kernel_sm90(arguments)
                                  : detail::dense_kernel_sm100(arguments);
      status = detail::check_dense_size(call.problem, kernel.tiling);
      return;
    }
    kernel = device.is_hopper() ? detail::general_kernel_sm90(arguments, form)
                                : detail::general_kernel_sm100(arguments, form);
    const bool may_split = !arguments.batch_invariant && (has_workspace || arguments.splits ||
                                                          !detail::is_uniform(arguments.sequences));
    status = detail::describe_batch(arguments, call.problem, kernel.tiling, device.sms, may_split,
                                    call.batch);
    if (status.ok())
      workspace_bytes =
          detail::place_in_workspace(call.batch, call.problem, arguments.workspace.data);
  }
};

Status find_device_of(const Arguments& arguments, DeviceInfo& device) {
  const auto data = [](const Input& tensor) {
    return detail::is_empty(tensor.shape) ? nullptr : tensor.data;
  };
  const Sequences& sequences = arguments.sequences;
  const detail::NamedPointer pointers[] = {
      {"q.data", data(arguments.q)},
      {"k.data", data(arguments.k)},
      {"v.data", data(arguments.v)},
      {"out.data", data(arguments.out)},
      {"lse", data(arguments.q) == nullptr ? nullptr : arguments.lse},
      {"sinks", arguments.sinks},
      {"sequences.query_offsets", sequences.query_offsets},
      {"sequences.key_offsets", sequences.key_offsets},
      {"sequences.key_lengths", sequences.key_lengths},
      {"sequences.pages.data", sequences.pages.data},
      {"sequences.faults", sequences.faults},
      {"workspace.data", arguments.workspace.data}};
  return detail::find_device(pointers, device);
}

}  // namespace

Status supports(const Arguments& arguments, std::optional<int> compute_capability) {
  if (Status status = detail::validate_problem(arguments); !status.ok()) return status;
  DeviceInfo device{.capability = compute_capability.value_or(0), .sms = 1};
  if (Status status = compute_capability ? detail::check_capability(*compute_capability)
                                         : detail::find_device({}, device);
      !status.ok())
    return status;
  if (Status status = check_for(arguments, device);
      !status.ok() || detail::is_empty(arguments.q.shape))
    return status;
  return Route(arguments, device, nullptr, true).status;
}

std::size_t workspace_bytes(const Arguments& arguments) {
  DeviceInfo device;
  const detail::NamedPointer q{"q.data", arguments.q.data};
  if (!detail::validate_problem(arguments).ok() || detail::is_empty(arguments.q.shape) ||
      !detail::find_device({&q, 1}, device).ok())
    return 0;
  return Route(arguments, device, nullptr, true).workspace_bytes;
}

Status forward(const Arguments& arguments, CUstream_st* stream) {
  DeviceInfo device;
  if (Status status = detail::validate(arguments); !status.ok()) return status;
  if (Status status = find_device_of(arguments, device); !status.ok()) return status;
  if (Status status = check_for(arguments, device);
      !status.ok() || detail::is_empty(arguments.q.shape))
    return status;

  const Workspace& workspace = arguments.workspace;
  const Route route(arguments, device, stream, workspace.bytes > 0);
  if (!route.status.ok()) return route.status;
  if (workspace.bytes < route.workspace_bytes) {
    return {Status::Code::invalid_argument,
            "workspace.bytes is " + std::to_string(workspace.bytes) +
                " but must be at least workspace_bytes(), which is " +
                std::to_string(route.workspace_bytes)};
  }
  detail::DeviceScope scope;
  if (Status status = scope.enter(device); !status.ok()) return status;
  return detail::is_empty(arguments.k.shape) ? detail::forward_without_keys(route.call)
                                             : route.kernel.launch(route.call);
}

}  // namespace fmha
