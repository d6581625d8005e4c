#pragma once

#include <string>

#include "api/kernel_table.hpp"
#include "api/pointers.hpp"
#include "api/validate.hpp"

namespace fmha::detail {

/// The way from a public call to one of a table of kernels. A program links only the tables of the
/// families that it calls.
class Family {
 public:
  /// Names the first rule that a problem breaks. Its tensors may be null.
  using Validator = Status (*)(const Arguments&, const fp8::Descales*);

  Family(std::span<const KernelRow> kernels, Validator validator,
         const fp8::Descales* descales = nullptr)
      : kernels_(kernels), validator_(validator), descales_(descales) {}

  /// These three are those of fmha.hpp. A `row` that is not null forces a kernel.
  Status supports(const Arguments& arguments, std::optional<int> compute_capability) const {
    if (Status status = validator_(arguments, descales_); !status.ok()) return status;
    DeviceInfo device{.capability = compute_capability.value_or(0), .sms = 1};
    const Status found =
        compute_capability ? check_capability(*compute_capability) : find_device({}, device);
    return found.ok() ? plan_for(arguments, device).status : found;
  }

  [[nodiscard]] std::size_t workspace_bytes(const Arguments& arguments) const {
    DeviceInfo device;
    const NamedPointer q{"q.data", arguments.q.data};
    if (!validator_(arguments, descales_).ok() || is_empty(arguments.q.shape) ||
        !find_device({&q, 1}, device).ok())
      return 0;
    return plan_for(arguments, device).workspace_bytes;
  }

  Status forward(const KernelRow* row, const Arguments& arguments, CUstream_st* stream) const {
    DeviceInfo device;
    if (Status status = validator_(arguments, descales_); !status.ok()) return status;
    if (Status status = validate_pointers(arguments); !status.ok()) return status;
    if (Status status = find_device_of(arguments, device); !status.ok()) return status;
    if (Status status = check_for(arguments, device); !status.ok() || is_empty(arguments.q.shape))
      return status;

    const Call call{.arguments = arguments,
                    .problem = make_problem(arguments),
                    .device = device,
                    .stream = stream,
                    .has_workspace = arguments.workspace.bytes > 0,
                    .descales = descales_};
    if (row != nullptr && !row->can_run(call))
      return {Status::Code::unsupported, std::string(row->name) + " cannot run this call"};
    const CompiledKernel& kernel = (row != nullptr ? *row : choose_from(kernels_, call)).kernel;
    ContextScope scope;
    if (Status status = scope.enter(device); !status.ok()) return status;
    return arguments.q.type == Type::fp16 ? kernel.launch_fp16(call) : kernel.launch_bf16(call);
  }

 private:
  Status check_for(const Arguments& arguments, const DeviceInfo& device) const {
    if (!device.is_hopper()) return {};
    if (arguments.p_storage != PStorage::automatic) {
      return {Status::Code::unsupported,
              "p_storage must be automatic on Hopper, whose kernel keeps P in registers"};
    }
    if (descales_ != nullptr && descales_->blocks != fp8::Blocks::none)
      return {Status::Code::unsupported,
              "block scales need Blackwell's tensor cores, and this is a Hopper"};
    return {};
  }

  Status find_device_of(const Arguments& arguments, DeviceInfo& device) const {
    const fp8::Descales given = descales_ != nullptr ? *descales_ : fp8::Descales{};
    const NamedPointer others[] = {{"descales.q.data", given.q.data},
                                   {"descales.k.data", given.k.data},
                                   {"descales.v.data", given.v.data},
                                   {"descales.q_blocks", given.q_blocks},
                                   {"descales.k_blocks", given.k_blocks}};
    return detail::find_device_of(arguments, others, device);
  }

  // What forward() would do if it had a workspace.
  [[nodiscard]] Plan plan_for(const Arguments& arguments, const DeviceInfo& device) const {
    if (Status status = check_for(arguments, device); !status.ok() || is_empty(arguments.q.shape))
      return {.status = status, .workspace_bytes = 0};
    const Call call{.arguments = arguments,
                    .problem = make_problem(arguments),
                    .device = device,
                    .stream = nullptr,
                    .has_workspace = true,
                    .descales = descales_};
    return choose_from(kernels_, call).kernel.plan(call);
  }

  std::span<const KernelRow> kernels_;
  Validator validator_;
  const fp8::Descales* descales_;
};

}  // namespace fmha::detail
