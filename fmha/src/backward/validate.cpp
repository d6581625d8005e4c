#include "backward/validate.hpp"

#include "api/validate.hpp"
#include "backward/problem.hpp"
#include "problem/rules.hpp"

namespace fmha::detail::backward {
namespace {

void check_shape(Rules& rules, const Tensor& tensor, const Tensor& model) {
  check_same(rules, tensor, model, {kBatch, kSeq, kHeads, kDim});
}

void check_written(Rules& rules, const Tensor& gradient, const Tensor& of, Type type) {
  rules.require(gradient.type == type || gradient.type == Type::fp32, gradient.name, ".type is ",
                name_of(gradient.type), " but must be fp32 or q.type, which is ", name_of(type));
  check_shape(rules, gradient, of);
  check_rows_are_distinct(rules, gradient);
}

void check_gradients(Rules& rules, const Arguments& arguments, const Gradients& gradients) {
  const Type type = arguments.q.type;
  const Tensor dout{gradients.dout, "dout"};
  rules.require(dout.type == type, "dout.type is ", name_of(dout.type), " but q.type is ",
                name_of(type));
  check_shape(rules, dout, {arguments.out, "out"});
  check_memory(rules, dout);
  for (const auto& [gradient, of] :
       {std::pair<Tensor, Tensor>{{gradients.dq, "dq"}, {arguments.q, "q"}},
        {{gradients.dk, "dk"}, {arguments.k, "k"}},
        {{gradients.dv, "dv"}, {arguments.v, "v"}}}) {
    check_written(rules, gradient, of, type);
    check_memory(rules, gradient);
  }
  check_aligned(rules, "dlse", gradients.dlse);
  check_aligned(rules, "dsinks", gradients.dsinks);
  rules.require(gradients.dsinks == nullptr || arguments.sinks != nullptr,
                "dsinks is given, but sinks is null");

  const Tensor dbias{gradients.dbias, "dbias"};
  const Tensor bias{arguments.masks.bias, "masks.bias"};
  rules.require(dbias.data != nullptr || dbias.shape.dim == 0 || is_empty(dbias.shape),
                "dbias has a shape, but its data is null");
  if (dbias.data == nullptr) return;
  rules.require(bias.data != nullptr && bias.type != Type::u8,
                "dbias is given, but masks.bias is no bias of floats");
  check_written(rules, dbias, bias, type);
  if (rules.status().ok()) check_aligned(rules, "dbias.data", dbias.data, bits_of(dbias.type) / 8);
}

}  // namespace

Status validate_problem(const Arguments& arguments, const Gradients* gradients) {
  if (Status status = detail::validate_problem(arguments); !status.ok()) return status;
  Rules rules;
  for (const Tensor& tensor : {Tensor{arguments.q, "q"}, Tensor{arguments.v, "v"}}) {
    rules.serve_only(tensor.shape.dim <= kMaxWidth, tensor.name, ".dim is ", tensor.shape.dim,
                     " but gradients and dropout serve at most ", kMaxWidth);
  }
  rules.serve_only(arguments.sequences.pages.data == nullptr,
                   "gradients and dropout serve no pages, which sequences may share");
  rules.serve_only(!arguments.unnormalized, "gradients and dropout serve no unnormalized output");
  // The forward pass does not look at k if there are no sequences, but dk is written all the same.
  const Sequences& sequences = arguments.sequences;
  const std::int64_t count =
      sequences.query_offsets != nullptr ? sequences.count : arguments.q.shape.batch;
  const std::int64_t entries = sequences.key_offsets != nullptr ? 1 : count;
  rules.require(arguments.k.shape.batch == entries || is_empty(arguments.k.shape), "k.batch is ",
                arguments.k.shape.batch, " but must be ", entries);
  if (gradients != nullptr) check_gradients(rules, arguments, *gradients);
  return rules.status();
}

Status validate(const Arguments& arguments, const Gradients* gradients, const Dropout& dropout) {
  if (Status status = validate_problem(arguments, gradients); !status.ok()) return status;
  if (Status status = detail::validate(arguments); !status.ok()) return status;
  Rules rules;
  rules.require(arguments.lse != nullptr || is_empty(arguments.q.shape),
                "lse is null, but gradients and dropout need it");
  rules.require(dropout.probability >= 0 && dropout.probability <= 1, "dropout.probability is ",
                dropout.probability, " but must be from 0 to 1");
  rules.require(dropout.probability == 0 || dropout.seed != nullptr, "dropout.seed is null");
  check_aligned(rules, "dropout.seed", dropout.seed, sizeof *dropout.seed);
  if (gradients == nullptr) return rules.status();
  for (const Tensor& tensor : {Tensor{gradients->dout, "dout"}, Tensor{gradients->dq, "dq"},
                               Tensor{gradients->dk, "dk"}, Tensor{gradients->dv, "dv"}})
    check_present(rules, tensor);
  return rules.status();
}

}  // namespace fmha::detail::backward
