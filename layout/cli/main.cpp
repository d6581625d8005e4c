#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <map>
#include <sstream>

#include "request.hpp"
#include "sim/io/overwrite.hpp"
#include "sim/io/whole_files.hpp"

namespace layout::cli {
namespace {

constexpr int kExitRefused = 1;
constexpr int kExitUsage = 2;

template <class T, class Target>
CLI::Option* add_choice(CLI::App& command, const char* name, Target& target,
                        const std::map<std::string, T>& choices, const char* help) {
  return command
      .add_option_function<std::string>(
          name, [&target, choices](const std::string& word) { target = choices.at(word); }, help)
      ->check(CLI::IsMember(choices));
}

CLI::Option* add_list(CLI::App& command, const char* name, std::vector<int>& numbers, int fewest,
                      int most, const char* form, const char* help) {
  return command.add_option(name, numbers, help)
      ->delimiter(',')
      ->transform([](const std::string& item) { return bare_number(item); })
      ->expected(fewest, most)
      ->type_name(form);
}

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.footer(
        "Exits 1 if an operation has no valid result or the answer is no, and 2 if the command "
        "line is wrong.");
    add_tmem_maps();
    add_other_maps();
    add_questions();
    add_p_views();
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kExitUsage;
    }
    const Answer answer = answer_(request_);
    if (!svg_path_.empty()) write_picture(answer.draw());
    std::string text = answer.text.empty() ? to_table(answer.facts) : answer.text;
    if (as_json_) text = answer.facts.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
    std::fputs(text.c_str(), stdout);
    sim::flush_standard_output();
    return answer.is_fault ? kExitRefused : 0;
  }

 private:
  using Answerer = Answer (*)(const Request&);

  void write_picture(const std::string& picture) const {
    if (sim::is_same_file(svg_path_, "/dev/stdout"))
      throw UsageError("--svg: standard output goes to " + svg_path_ + " too; choose another file");
    const sim::FileContents file{.path = svg_path_, .pieces = {picture}};
    sim::write_whole_files({&file, 1});
  }

  CLI::App& add(const char* name, Answerer answer, const char* help) {
    CLI::App& command = *app_.add_subcommand(name, help);
    command.callback([this, answer] { answer_ = answer; });
    command.add_flag("--json", as_json_, "Print JSON");
    return command;
  }

  CLI::App& add_map(const char* name, Answerer answer, const char* help, int fewest, int most,
                    const char* place_form) {
    CLI::App& command = add(name, answer, help);
    CLI::Option* at = add_list(command, "--at", request_.at, 2, 2, "ROW,COL", "Find this element");
    add_list(command, "--place", request_.place, fewest, most, place_form,
             "Find the element that is here")
        ->excludes(at);
    add_svg(command);
    return command;
  }

  void add_svg(CLI::App& command) {
    command.add_option("--svg", svg_path_, "Also draw a picture into this file")
        ->check([](const std::string& path) { return path.empty() ? "the name is empty" : ""; });
  }

  void add_word(CLI::App& command, const char* name, const char* help) {
    command
        .add_option_function<std::string>(
            name, [this](const std::string& word) { request_.words.push_back(word); }, help)
        ->required();
  }

  void add_tensor_shape(CLI::App& command) {
    // One word, so that a list of any length cannot swallow the layout after it.
    const auto read = [this](const std::string& list) {
      std::istringstream items(list);
      for (std::string item;
           std::getline(items, item, list.find('x') == std::string::npos ? ',' : 'x');)
        request_.tensor_shape.push_back(to_int(bare_number(item)));
    };
    command
        .add_option_function<std::string>(
            "--shape", read, "The shape for a Triton encoding that comes without its type")
        ->type_name("ROWS,COLS");
  }

  void add_type(CLI::App& command) {
    std::map<std::string, Type> types;
    for (const Type type : tcgen05::kTypes) types.emplace(name_of(type), type);
    add_choice(command, "--type", request_.type, types,
               "The element type (default: bf16, or fp32 for an accumulator)");
  }

  void add_cta_group(CLI::App& command) {
    command.add_option("--cta-group", request_.cta_group, "2 for a pair")->check(CLI::Range(1, 2));
  }

  void add_mma_shape(CLI::App& command) {
    command.add_option("--m", request_.m, "Rows, counting both CTAs of a pair")->required();
    command.add_option("--n", request_.n, "Columns")->required();
    add_cta_group(command);
  }

  CLI::App& add_tmem_map(const char* name, Answerer answer, const char* help) {
    CLI::App& command = add_map(name, answer, help, 2, 4, "LANE,COLUMN[,BIT[,CTA]]");
    add_mma_shape(command);
    command.add_option("--column", request_.column, "The first TMEM column");
    return command;
  }

  void add_tmem_maps() {
    for (CLI::App* command :
         {&add_tmem_map("c-fragment", answer_c_fragment, "An accumulator in TMEM"),
          &add_tmem_map("a-fragment", answer_a_fragment, "An A operand in TMEM"),
          &add_tmem_map("p-fragment", answer_p_fragment, "Attention's P in TMEM")}) {
      add_type(*command);
      command->add_flag("--ws", request_.weight_stationary, "For tcgen05.mma.ws");
      command->add_option("--lane", request_.lane, "The first lane: 0, or 16 if M is 64");
    }
    CLI::App& scales = add_tmem_map("scale-fragment", answer_scale_fragment,
                                    "The scale factors of an M x N block-scaled MMA");
    add_choice<Operand>(scales, "--operand", request_.operand,
                        {{"a", Operand::a}, {"b", Operand::b}}, "Whose scales")
        ->required();
    scales.add_option("--scales", request_.scales, "For each row in one MMA: 1, 2 or 4");
    scales.add_option("--id", request_.id, "The instruction's scale id");
  }

  void add_other_maps() {
    CLI::App& smem = add_map("smem", answer_smem, "An operand in shared memory", 1, 1, "BYTE");
    smem.add_option("--rows", request_.rows, "The extent of M or N")->required();
    smem.add_option("--cols", request_.columns, "The extent of K")->required();
    add_type(smem);
    add_choice<Major>(smem, "--major", request_.major, {{"k", Major::k}, {"mn", Major::mn}},
                      "The contiguous index (default: k)");
    add_choice<Swizzle>(smem, "--swizzle", request_.swizzle,
                        {{"0", Swizzle::none},
                         {"32", Swizzle::bytes32},
                         {"64", Swizzle::bytes64},
                         {"128", Swizzle::bytes128},
                         {"128-atom32", Swizzle::bytes128_atom32}},
                        "Its width in bytes (default: the widest that fits)");

    CLI::App& transfer =
        add_map("transfer", answer_transfer, "The registers of tcgen05.ld and st; a row is a lane",
                2, 2, "THREAD,REGISTER");
    add_choice<Shape>(transfer, "--shape", request_.shape,
                      {{"32x32b", Shape::k32x32b},
                       {"16x64b", Shape::k16x64b},
                       {"16x128b", Shape::k16x128b},
                       {"16x256b", Shape::k16x256b},
                       {"16x32bx2", Shape::k16x32bx2}},
                      "The instruction's shape")
        ->required();
    transfer.add_option("--repeats", request_.repeats, "Its .x1 to .x128")
        ->check(CLI::Range(1, 128));
    transfer.add_flag("--packed", request_.packed, "With .pack::16b or .unpack::16b");
    transfer.add_option_function<int>(
        "--half-split", [this](int split) { request_.half_split = split; },
        "The immediate of 16x32bx2");

    add_map("wgmma", answer_wgmma, "Hopper's accumulator registers", 2, 2, "THREAD,REGISTER")
        .add_option("--n", request_.n, "Columns")
        ->required();
  }

  void add_questions() {
    CLI::App& eval =
        add("eval", answer_eval, "Work out a layout or an expression, from CuTe or Triton");
    add_word(eval, "expression", "Such as 'composition((6,2):(8,2), (4,3):(3,1))'");
    add_tensor_shape(eval);
    add_svg(eval);
    eval.add_flag("--values", request_.values, "Print the offsets at 0, 1, 2, ...");

    CLI::App& descriptor =
        add("descriptor", answer_descriptor, "Put a tcgen05 descriptor into words");
    add_word(descriptor, "word", "A 64-bit shared-memory or 32-bit instruction descriptor");
    std::map<std::string, tcgen05::Kind> kinds;
    for (const tcgen05::Kind kind : tcgen05::kKinds) kinds.emplace(name_of(kind), kind);
    add_choice(descriptor, "--kind", request_.kind, kinds, "The MMA's kind (default: f16)");
    descriptor.add_flag("--ws", request_.weight_stationary, "The MMA is weight-stationary");
    add_cta_group(descriptor);

    CLI::App& agree = add("agree", answer_agree, "Do two views of TMEM hold the same elements?");
    add_word(agree, "writer", "A printed tensor, or 'TYPE LAYOUT [@ START]' in elements of TYPE");
    add_word(agree, "reader", "Likewise");
    add_tensor_shape(agree);

    CLI::App& plan = add("plan", answer_plan, "Does a TMEM plan fit, and what overlaps?");
    plan.add_option("regions", request_.words,
                    "NAME=COUNT, after those before it, or NAME=COUNT@FIRST")
        ->required()
        ->expected(1, 64);
    add_svg(plan);

    CLI::App& tile = add("tile", answer_tile, "Do whole M x N MMAs fill a tile?");
    add_mma_shape(tile);
    add_type(tile);
    add_list(tile, "--tile", request_.extents, 3, 3, "M,N,K", "The tile")->required();

    CLI::App& banks =
        add("banks", answer_banks,
            "How many bank conflicts does an access have, and which swizzle removes them?");
    add_word(banks, "access", "A layout from 32 lanes to bytes, or to elements if it has a type");
    banks.add_option_function<int>(
        "--width", [this](int width) { request_.width = width; },
        "The bytes that each lane moves (default: one element, or 4)");
    add_tensor_shape(banks);
  }

  void add_p_views() {
    CLI::App& views = add("p-views", answer_p_views,
                          "Compare CuTe's two views of attention's P, and check the P V tiler. "
                          "Without options it shows a common mistake");
    CLI::Option* instruction = add_list(views, "--instruction", request_.instruction, 2, 2, "M,N",
                                        "The shape of the P V MMA (default: 128,128)");
    add_list(views, "--tiler", request_.extents, 3, 3, "M,N,K",
             "The P V tiler: queries, columns of V, and keys (default: 128,64,128)")
        ->needs(instruction);
    views.add_option("--column", request_.p_column, "P's first TMEM column (default: 32)");
    add_type(views);
    add_cta_group(views);
    add_list(views, "--dim", request_.dims, 1, 32, "DIM,...",
             "Head dims (default: the tiler's N, or 64,128,256)")
        ->check(CLI::Range(8, 512));
  }

  CLI::App app_{"Shows where an element lives, and works out layouts. It needs no GPU.",
                "tcgen05-layout"};
  Request request_;
  Answerer answer_ = nullptr;
  bool as_json_ = false;
  std::string svg_path_;
};

}  // namespace
}  // namespace layout::cli

int main(int argc, char** argv) {
  using namespace layout::cli;
  std::signal(SIGXFSZ, SIG_IGN);  // A write past a size limit then fails, and is cleaned up.
  try {
    return CommandLine().run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tcgen05-layout: %s\n", error.what());
    return dynamic_cast<const UsageError*>(&error) != nullptr ? kExitUsage : kExitRefused;
  }
}
