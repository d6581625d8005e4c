#include "command_line.hpp"

#include <sys/stat.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <map>

#include "sim/io/overwrite.hpp"

namespace fmha::host {
namespace {

constexpr int kExitUsage = 2;

template <class T>
void add_choice(CLI::App& app, const char* name, T& value, const std::map<std::string, T>& choices,
                const char* help) {
  app.add_option_function<std::string>(
         name, [&value, choices](const std::string& word) { value = choices.at(word); }, help)
      ->check(CLI::IsMember(choices));
}

std::string refuse_empty(const std::string& path) {
  return path.empty() ? "the name is empty" : "";
}

std::string refuse_other_formats(const std::string& path) {
  return path.ends_with(".safetensors") || path.ends_with(".npz") ? "outputs are .npy files" : "";
}

void add_files(CLI::App& app, Command& command) {
  const auto add = [&](const char* name, std::string& path, const char* help) {
    return app.add_option(name, path, help)->type_name("FILE")->check(refuse_empty);
  };
  CLI::Option* q =
      add("--q", command.q,
          "Queries of (batch, seq, heads, dim), (seq, heads, dim) or (seq, dim): a .npy, "
          ".npz or safetensors file, or FILE:NAME for one tensor of several");
  q->needs(add("--k", command.k, "Keys, likewise")->needs(q));
  add("--v", command.v, "Values, likewise")->needs(q);
  add("--sinks", command.sinks, "A sink logit for each head")->needs(q);
  add("--bias", command.bias,
      "Floats that broadcast to (batch, heads, queries, keys), added after the scale and the cap; "
      "-inf hides a key")
      ->needs(q);
  add("--key-ranges", command.key_ranges,
      "Integers of (batch, queries, 2): the first key that a query sees, and one past its last")
      ->needs(q);
  add("--indices", command.indices,
      "Integers of (batch, queries, top-k): the keys that a query sees, with -1 for a hole. V is K "
      "if --v is left out")
      ->needs(q)
      ->excludes("--bias", "--key-ranges");
  app.add_flag("--heads-first", command.heads_first,
               "Heads come before seq in the inputs and the output, as in PyTorch")
      ->needs(q);
  CLI::Option* out = add("--out", command.out, "Write the output here, as a .npy of float32");
  CLI::Option* lse =
      add("--lse", command.lse, "Write the log-sum-exp here, as (batch, heads, seq)");
  CLI::Option* judge =
      add("--judge", command.judge, "Run nothing, and check this output of another kernel");
  judge->needs(q)->excludes("--device", "--p");
  CLI::Option* dout =
      add("--dout", command.dout,
          "The output's gradient. With none of the next three, it checks them against fp64");
  dout->needs(q)->excludes("--judge", "--indices", "--unnormalized");
  const auto add_gradient = [&](const char* name, std::string& path) {
    return add(name, path, "Write this gradient here, as --out is written")->needs(dout);
  };
  for (CLI::Option* output :
       {out, lse, add_gradient("--dq", command.gradients[0]),
        add_gradient("--dk", command.gradients[1]), add_gradient("--dv", command.gradients[2])})
    output->needs(q)->excludes(judge)->check(refuse_other_formats);
}

// Two outputs in one pipe are as useless as in one file. A terminal or /dev/null may take several.
bool is_same_destination(const std::string& first, const std::string& second) {
  struct stat a{};
  struct stat b{};
  return sim::is_same_file(first, second) ||
         (stat(first.c_str(), &a) == 0 && stat(second.c_str(), &b) == 0 && S_ISFIFO(a.st_mode) &&
          a.st_dev == b.st_dev && a.st_ino == b.st_ino);
}

void require_distinct_outputs(const Command& command) {
  const std::array<std::string, 5> options{"--out", "--lse", "--dq", "--dk", "--dv"};
  const auto outputs = command.outputs();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string& output = outputs[i];
    for (std::size_t earlier = 0; earlier < i; ++earlier) {
      if (is_same_destination(outputs[earlier], output))
        throw CLI::ValidationError(options[i], "must be another file than " + options[earlier]);
    }
    if (is_same_destination(output, "/dev/stdout") || is_same_destination(output, "/dev/stderr"))
      throw CLI::ValidationError(output,
                                 "the command's report goes there too; choose another file");
  }
}

void add_attention_options(CLI::App& app, Arguments& options) {
  add_choice(
      app, "--mask", options.mask,
      {{"none", Mask::none}, {"causal", Mask::causal}, {"causal-top-left", Mask::causal_top_left}},
      "causal aligns to the bottom right");
  add_choice(app, "--p", options.p_storage, {{"tmem", PStorage::tmem}, {"smem", PStorage::smem}},
             "Use the Blackwell kernel, with P here");
  app.add_flag("--unnormalized", options.unnormalized, "Output exp(score - row maximum) times V");
  app.add_option_function<float>(
      "--scale",
      [&](float scale) {
        if (!std::isfinite(scale)) throw CLI::ValidationError("--scale", "must be finite");
        options.scale = scale;
      },
      "Multiplies Q K^T (default: 1 / sqrt(dim))");
  app.add_option_function<float>(
      "--softcap",
      [&](float cap) {
        if (!std::isnormal(cap) || cap < 0)
          throw CLI::ValidationError("--softcap", "must be positive and finite");
        options.softcap = cap;
      },
      "Turn each score s into C tanh(s / C)");
  app.add_option_function<std::pair<std::int64_t, std::int64_t>>(
         "--window",
         [&](const auto& ends) {
           if (std::min(ends.first, ends.second) < -1)
             throw CLI::ValidationError("--window", "an end must be 0 or more, or -1 for no limit");
           if (ends.first >= 0) options.window.left = ends.first;
           if (ends.second >= 0) options.window.right = ends.second;
         },
         "How far a query sees, inclusively; -1 is no limit")
      ->delimiter(',')
      ->type_name("LEFT,RIGHT");
}

void add_type(CLI::App& app, Command& command) {
  std::vector<std::string> names{"bf16", "fp16"};
  for (const Format& format : kFormats) names.emplace_back(format.name);
  app.add_option_function<std::string>(
         "--dtype",
         [&](const std::string& name) {
           command.type = name == "fp16" ? Type::fp16 : Type::bf16;
           for (const Format& format : kFormats) {
             if (format.name == name) command.format = format;
           }
         },
         "Round the inputs to this (default: bf16). For fewer bits, say what that costs in "
         "accuracy")
      ->check(CLI::IsMember(names));
}

void require_format_is_served(const Command& command) {
  if (!command.format) return;
  const std::string name(command.format->name);
  if (!command.judge.empty() || !command.indices.empty() || !command.dout.empty() ||
      command.options.p_storage == PStorage::smem)
    throw CLI::ValidationError("--dtype",
                               name + " serves none of --judge, --indices, --dout and --p smem");
  if (command.format->blocks != fp8::Blocks::none &&
      !(command.bias.empty() && command.key_ranges.empty()))
    throw CLI::ValidationError("--dtype", name + " serves neither --bias nor --key-ranges");
}

}  // namespace

std::variant<Command, int> parse_command_line(int argc, char** argv) {
  CLI::App app(
      "Runs attention on .npy, .npz or safetensors files. Without files, it checks the Blackwell "
      "kernel "
      "on built-in cases.",
      "tcgen05-fmha");
  Command command;
  app.add_flag("--check", command.check,
               "Compare with fp64, say where errors cluster, and exit 1 on a miss");
  add_choice(
      app, "--device", command.device,
      {{"auto", DeviceChoice::automatic}, {"gpu", DeviceChoice::gpu}, {"sim", DeviceChoice::sim}},
      "auto uses the simulator when no GPU can do the job");
  add_type(app, command);
  add_attention_options(app, command.options);
  add_files(app, command);
  try {
    app.parse(argc, argv);
    require_distinct_outputs(command);
    require_format_is_served(command);
    if (!command.q.empty() && command.v.empty() && command.indices.empty())
      throw CLI::RequiresError("--q", "--v");
    if (command.options.p_storage == PStorage::smem &&
        !(command.bias.empty() && command.key_ranges.empty() && command.indices.empty()))
      throw CLI::ValidationError("--p", "smem serves none of --bias, --key-ranges and --indices");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  return command;
}

}  // namespace fmha::host
