#include "device_batch.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <random>

#include "reference.hpp"

namespace fmha::host {
namespace {

using std::int32_t;
using std::int64_t;

constexpr int kRowGap = 8;  // In elements, but at least 16 bytes.
constexpr int64_t kFarBytes = int64_t{9} << 30;
constexpr int32_t kNoPage = 1 << 30;

// Whether any query sees a key, by the definitions alone.
bool is_seen(const Problem& sequence, int64_t key) {
  const Arguments& options = sequence.options;
  const int64_t queries = sequence.q.shape.seq;
  if (options.p_storage == PStorage::smem) return true;  // It promises nothing of such keys.
  if (const std::vector<double>& ranges = sequence.key_ranges.values; !ranges.empty()) {
    bool any_begins = false;
    bool any_ends_later = false;
    for (std::size_t i = 0; i < ranges.size(); i += 2) {
      any_begins |= ranges[i] < ranges[i + 1] && ranges[i] <= static_cast<double>(key);
      any_ends_later |= ranges[i] < ranges[i + 1] && ranges[i + 1] > static_cast<double>(key);
    }
    if (!any_begins || !any_ends_later) return false;
  }
  if (options.mask == Mask::causal_top_left) return key < queries;
  return queries > 0 &&
         sequence.k.shape.seq - queries - key <= options.window.left.value_or(INT64_MAX);
}

int64_t Strides::* outer_axis(const Shape& shape, const Strides& strides, int64_t& extent) {
  const std::pair<int64_t Strides::*, int64_t> axes[] = {
      {&Strides::batch, shape.batch}, {&Strides::seq, shape.seq}, {&Strides::heads, shape.heads}};
  const auto& outer = *std::ranges::max_element(
      axes, {}, [&](const auto& axis) { return axis.second > 1 ? strides.*axis.first : 0; });
  extent = outer.second;
  return outer.first;
}

int count_sms() {
  int sms = 0;
  check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  return sms;
}

// Where a query lies in q, and in the batch.
struct QueryPlace {
  int64_t entry;
  int64_t token;
  int64_t sequence;
  int64_t query;
  int64_t head;
};

double total_bias(const BatchMasks& masks, const Problem& sequence, QueryPlace at, int64_t key) {
  const int64_t first_draft = sequence.k.shape.seq - sequence.q.shape.seq;
  double bias = 0;
  if (!masks.bias.values.empty()) bias = masks.bias.row(at.entry, at.token, at.head)[key];
  if (!masks.bias.values.empty() && masks.bias.type == Type::u8) bias = bias == 0 ? -INFINITY : 0;
  if (!masks.alibi_slopes.values.empty()) {
    const int64_t own =
        at.query + (sequence.options.mask == Mask::causal_top_left ? 0 : first_draft);
    bias -=
        *masks.alibi_slopes.row(at.sequence, 0, at.head) * static_cast<double>(std::abs(own - key));
  }
  if (!masks.block_states.values.empty() &&
      masks.block_states.row(at.entry, at.token / masks.block_queries,
                             at.head)[key / masks.block_keys] == 0)
    return -INFINITY;
  const int64_t draft = key - first_draft;
  if (masks.tree.values.empty() || draft < 0 || draft / 32 >= masks.tree.shape.dim) return bias;
  const auto word = static_cast<int64_t>(masks.tree.row(at.entry, at.token, 0)[draft / 32]);
  return (word >> draft % 32 & 1) == 0 ? -INFINITY : bias;
}

}  // namespace

Shape scores_shape(const Batch& batch, const Layout& layout) {
  Shape shape = batch.front().q.shape;
  shape.dim = 0;
  for (const Problem& sequence : batch) shape.dim = std::max(shape.dim, sequence.k.shape.seq);
  if (layout.packs_queries) {
    shape.seq = layout.rows_before + layout.rows_after;
    for (const Problem& sequence : batch) shape.seq += sequence.q.shape.seq;
  } else {
    shape.batch = std::ssize(batch);
  }
  return shape;
}

Batch under_masks(Batch batch, const Layout& layout, const BatchMasks& masks) {
  int64_t first_token = layout.packs_queries ? layout.rows_before : 0;
  for (int64_t i = 0; i < std::ssize(batch); ++i) {
    Problem& sequence = batch[i];
    const int64_t entry = layout.packs_queries ? 0 : i;
    const int64_t queries = sequence.q.shape.seq;
    const int64_t heads = sequence.q.shape.heads;
    sequence.key_ranges = {.shape = {.seq = queries, .dim = 2}};
    sequence.bias = {.shape = {.seq = queries, .heads = heads, .dim = sequence.k.shape.seq}};
    for (int64_t query = 0; query < queries; ++query) {
      const int64_t token = first_token + query;
      if (!masks.key_ranges.values.empty())
        std::copy_n(masks.key_ranges.row(entry, token, 0), 2,
                    std::back_inserter(sequence.key_ranges.values));
      for (int64_t head = 0; head < heads; ++head) {
        for (int64_t key = 0; key < sequence.k.shape.seq; ++key)
          sequence.bias.values.push_back(
              total_bias(masks, sequence, {entry, token, i, query, head}, key));
      }
    }
    first_token += layout.packs_queries ? queries : 0;
  }
  return batch;
}

detail::DeviceInfo this_device() {
  static const int capability = [] {
    int minor = 0;  // It stays 0 if there is no device.
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, 0);
    return 10 * describe_device().major + minor;
  }();
  return {.capability = capability};
}

std::vector<const detail::KernelRow*> kernels_of_this_device() {
  std::vector<const detail::KernelRow*> rows;
  for (const detail::KernelRow& row : detail::forward_kernels()) {
    if (has(this_device(), row.architecture)) rows.push_back(&row);
  }
  return rows;
}

// A tensor's bytes on the host, with a gap after each row.
struct DeviceBatch::Image {
  Type type;
  Shape shape;
  Strides strides;
  std::vector<unsigned char> bytes;

  [[nodiscard]] int size() const { return bits_of(type) / 8; }
  unsigned char* row(int64_t entry, int64_t token, int64_t head) {
    return &bytes[(entry * strides.batch + token * strides.seq + head * strides.heads) * size()];
  }

  void set(unsigned char* place, float value) const {
    const std::uint32_t bits =
        type == Type::fp32 ? std::bit_cast<std::uint32_t>(value) : to_bits(value, type);
    std::memcpy(place, &bits, size());
  }

  void set_token(int64_t entry, int64_t token, const Tensor& source, int64_t source_token) {
    for (int64_t head = 0; head < shape.heads; ++head) {
      for (int64_t i = 0; i < shape.dim; ++i)
        set(row(entry, token, head) + i * size(), source.row(0, source_token, head)[i]);
    }
  }

  // Appends a token's values, and leaves NaN in their place.
  void take_token(int64_t entry, int64_t token, std::vector<float>& values) {
    for (int64_t head = 0; head < shape.heads; ++head) {
      for (int64_t i = 0; i < shape.dim; ++i) {
        std::uint32_t bits = 0;
        std::memcpy(&bits, row(entry, token, head) + i * size(), size());
        set(row(entry, token, head) + i * size(), NAN);
        values.push_back(type == Type::fp32 ? std::bit_cast<float>(bits) : from_bits(bits, type));
      }
    }
  }

  // Calls `copy(offset here, offset in the view, bytes)`. The view may have a longer outer stride.
  void for_each_piece(const Strides& view, const auto& copy) const {
    int64_t extent = 0;
    const auto axis = outer_axis(shape, strides, extent);
    if (view.*axis == strides.*axis) extent = bytes.empty() ? 0 : 1;
    for (int64_t i = 0, piece = std::ssize(bytes) / std::max<int64_t>(extent, 1); i < extent; ++i)
      copy(i * piece, i * (view.*axis) * size(), piece);
  }
};

Batch random_batch(const std::vector<Lengths>& lengths, const Heads& heads,
                   const Arguments& options, unsigned seed) {
  Batch batch;
  seed *= 1000;
  for (const auto [queries, keys] : lengths) {
    batch.push_back(
        {.type = heads.type,
         .q = random_tensor({.seq = queries, .heads = heads.heads, .dim = heads.dim}, heads.type,
                            seed + 1),
         .k = random_tensor({.seq = keys, .heads = heads.kv_heads, .dim = heads.dim}, heads.type,
                            seed + 2),
         .v = random_tensor({.seq = keys, .heads = heads.kv_heads, .dim = heads.value_dim},
                            heads.type, seed + 3),
         .options = options});
    seed += 3;
  }
  return batch;
}

DeviceBatch::DeviceBatch(Batch batch, const Layout& layout, BatchMasks masks)
    : layout_(layout), masks_(std::move(masks)) {
  refill(std::move(batch));
}

void DeviceBatch::refill(Batch batch) {
  batch_ = std::move(batch);
  memory_used_ = 0;
  arguments = batch_.front().options;
  place_queries();
  place_keys();
  place_masks();
  const Shape& q = arguments.q.shape;
  arguments.out = upload(blank_out(), layout_.far_tensor == 3);
  arguments.lse = upload(std::vector<float>(q.batch * q.heads * q.seq, NAN));
  if (!batch_.front().sinks.empty()) arguments.sinks = upload(batch_.front().sinks);
  arguments.sequences.faults = upload(std::vector<std::uint32_t>{0});
  give_workspace(workspace_bytes(arguments));
}

void DeviceBatch::give_workspace(std::size_t bytes) {
  arguments.workspace = {.data = memory(bytes), .bytes = bytes};
  if (layout_.fills_workspace) check(cudaMemset(arguments.workspace.data, 0xFF, bytes));
}

void* DeviceBatch::memory(std::size_t bytes) {
  if (memory_used_ == memory_.size()) {
    void* fresh = nullptr;
    check(cudaMalloc(&fresh, std::max<std::size_t>(bytes, 1)));
    memory_.emplace_back(fresh, cudaFree);
  }
  return memory_[memory_used_++].get();
}

template <class T>
T* DeviceBatch::upload(const std::vector<T>& values) {
  void* place = memory(values.size() * sizeof(T));
  if (!values.empty())
    check(cudaMemcpy(place, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return static_cast<T*>(place);
}

Output DeviceBatch::upload(const Image& image, bool is_far) {
  Output view{.type = image.type, .shape = image.shape, .strides = image.strides};
  int64_t extent = 0;
  const auto axis = outer_axis(image.shape, image.strides, extent);
  is_far &= extent > 1;
  if (is_far) view.strides.*axis = kFarBytes / (extent - 1) / 16 * 16 / image.size();
  view.data = memory(image.bytes.size() + (is_far ? kFarBytes : 0));
  image.for_each_piece(view.strides, [&](int64_t here, int64_t there, int64_t bytes) {
    check(cudaMemcpy(static_cast<char*>(view.data) + there, &image.bytes[here], bytes,
                     cudaMemcpyHostToDevice));
  });
  return view;
}

DeviceBatch::Image DeviceBatch::blank(const Shape& shape, Type type, float filler) const {
  Shape spaced = shape;
  spaced.dim += std::max(kRowGap, 128 / bits_of(type));
  Image image{.type = type,
              .shape = shape,
              .strides = layout_.heads_first ? bhsd_strides(spaced) : bshd_strides(spaced),
              .bytes = {}};
  image.bytes.resize(element_count(spaced) * image.size());
  if (!image.bytes.empty()) image.set(image.bytes.data(), filler);
  for (std::size_t i = image.size(); i < image.bytes.size(); ++i)
    image.bytes[i] = image.bytes[i - image.size()];
  return image;
}

DeviceBatch::Image DeviceBatch::blank_out() const {
  Shape shape = arguments.q.shape;
  shape.dim = batch_.front().v.shape.dim;
  const Problem& model = batch_.front();
  const bool needs_fp32 = model.options.unnormalized && model.type == Type::fp16;
  return blank(shape, layout_.out_is_fp32 || needs_fp32 ? Type::fp32 : model.type, NAN);
}

void DeviceBatch::place_queries() {
  query_offsets_ = {layout_.rows_before};
  for (const Problem& sequence : batch_)
    query_offsets_.push_back(query_offsets_.back() + static_cast<int>(sequence.q.shape.seq));
  Shape shape = batch_.front().q.shape;
  if (layout_.packs_queries) {
    shape.seq = query_offsets_.back() + layout_.rows_after;
    arguments.sequences = {.count = std::ssize(batch_), .query_offsets = upload(query_offsets_)};
  } else {
    shape.batch = std::ssize(batch_);
  }
  Image q = blank(shape, batch_.front().q_codes.value_or(batch_.front().type), layout_.filler);
  for (int i = 0; i < std::ssize(batch_); ++i) {
    for (int64_t token = 0; token < batch_[i].q.shape.seq; ++token)
      layout_.packs_queries ? q.set_token(0, query_offsets_[i] + token, batch_[i].q, token)
                            : q.set_token(i, token, batch_[i].q, token);
  }
  arguments.q = upload(q, layout_.far_tensor == 0);
}

// The shapes depend only on the sum of the lengths, except for a padded cache.
void DeviceBatch::place_keys() {
  std::vector<int32_t> lengths;
  std::vector<int32_t> offsets{3};
  for (const Problem& sequence : batch_) {
    lengths.push_back(static_cast<int32_t>(sequence.k.shape.seq));
    offsets.push_back(offsets.back() + lengths.back());
  }
  const auto count = std::ssize(batch_);
  const int page = layout_.page_tokens;
  const int64_t columns =
      count > 100 ? std::ranges::max(lengths) / page + 1 : offsets.back() / page + 1;
  const std::pair<int64_t, int64_t> extents[] = {{count, lengths.front()},
                                                 {count, std::ranges::max(lengths) + 40},
                                                 {1, offsets.back() + 5},
                                                 {offsets.back() / page + count + 2, page}};
  const auto [entries, tokens] = extents[static_cast<int>(layout_.keys)];
  const auto cache = [&, entries = entries, tokens = tokens](const Tensor& model) {
    return blank(
        {.batch = entries, .seq = tokens, .heads = model.shape.heads, .dim = model.shape.dim},
        batch_.front().kv_codes.value_or(batch_.front().type), layout_.filler);
  };
  Image k = cache(batch_.front().k);
  Image v = cache(batch_.front().v);

  std::vector<int32_t> free_pages(entries);
  std::iota(free_pages.begin(), free_pages.end(), 0);
  std::ranges::shuffle(free_pages, std::mt19937(entries));
  std::vector<int32_t> table(layout_.keys == Keys::paged ? count * (columns + 1) : 0, kNoPage);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t key = 0; key < lengths[i]; ++key) {
      if (!is_seen(batch_[i], key)) continue;
      auto [entry, token] = layout_.keys == Keys::packed ? std::pair(int64_t{0}, offsets[i] + key)
                                                         : std::pair(i, key);
      if (layout_.keys == Keys::paged) {
        int32_t& number = table[i * (columns + 1) + key / page];
        if (number == kNoPage) number = free_pages.back(), free_pages.pop_back();
        entry = number;
        token = key % page;
      }
      k.set_token(entry, token, batch_[i].k, key);
      v.set_token(entry, token, batch_[i].v, key);
    }
  }
  arguments.k = upload(k, layout_.far_tensor == 1);
  arguments.v = upload(v, layout_.far_tensor == 2);
  Sequences& sequences = arguments.sequences;
  if (layout_.keys == Keys::packed) sequences.key_offsets = upload(offsets);
  if (layout_.keys == Keys::padded || layout_.keys == Keys::paged)
    sequences.key_lengths = upload(lengths);
  if (layout_.keys == Keys::paged)
    sequences.pages = {.data = upload(table), .columns = columns, .stride = columns + 1};
}

void DeviceBatch::place_masks() {
  const auto place = [&](const MaskValues& array) {
    return place_mask(array, [&](const auto& bytes) { return upload(bytes); });
  };
  arguments.masks = {.key_ranges = place(masks_.key_ranges),
                     .bias = place(masks_.bias),
                     .blocks = {.states = place(masks_.block_states),
                                .queries = masks_.block_queries,
                                .keys = masks_.block_keys},
                     .tree = place(masks_.tree),
                     .alibi_slopes = place(masks_.alibi_slopes)};
}

Status DeviceBatch::start(const detail::KernelRow* kernel) {
  if (kernel == nullptr) return forward(arguments);
  const detail::Call call{.arguments = arguments,
                          .problem = detail::make_problem(arguments),
                          .device = {.sms = count_sms()},
                          .stream = nullptr,
                          .has_workspace = true};
  if (!detail::is_empty(arguments.q.shape))
    give_workspace(kernel->kernel.plan(call).workspace_bytes);
  return detail::forward_with(kernel, arguments);
}

std::vector<Results<float>> DeviceBatch::solve(const detail::KernelRow* kernel) {
  check(start(kernel));
  return results();
}

std::vector<Results<float>> DeviceBatch::results() const {
  check(cudaDeviceSynchronize());
  Image out = blank_out();
  const auto [entries, tokens, heads, dim] = out.shape;
  out.for_each_piece(arguments.out.strides, [&](int64_t here, int64_t there, int64_t bytes) {
    check(cudaMemcpy(&out.bytes[here], static_cast<char*>(arguments.out.data) + there, bytes,
                     cudaMemcpyDeviceToHost));
  });
  std::vector<float> lse(entries * heads * tokens);
  if (!lse.empty())
    check(
        cudaMemcpy(lse.data(), arguments.lse, lse.size() * sizeof(float), cudaMemcpyDeviceToHost));

  const auto take = [&](int64_t entry, int64_t begin, int64_t end) {
    Results<float> rows;
    for (int64_t token = begin; token < end; ++token) out.take_token(entry, token, rows.out);
    for (int64_t head = 0; head < out.shape.heads; ++head)
      std::copy_n(lse.begin() + (entry * out.shape.heads + head) * out.shape.seq + begin,
                  end - begin, std::back_inserter(rows.lse));
    return rows;
  };
  std::vector<Results<float>> results;
  results.reserve(batch_.size());
  for (int i = 0; i < std::ssize(batch_); ++i)
    results.push_back(layout_.packs_queries ? take(0, query_offsets_[i], query_offsets_[i + 1])
                                            : take(i, 0, tokens));
  if (layout_.packs_queries) {
    for (const Results<float>& spare :
         {take(0, 0, query_offsets_.front()), take(0, query_offsets_.back(), tokens)}) {
      if (std::ranges::count(spare.out, 0.0F) != std::ssize(spare.out) ||
          (batch_.front().sinks.empty() &&
           std::ranges::count(spare.lse, -INFINITY) != std::ssize(spare.lse)))
        throw std::runtime_error("a row of no sequence is not empty");
    }
  }
  if (out.bytes != blank_out().bytes)
    throw std::runtime_error("the kernel wrote between the rows of out");
  return results;
}

std::uint32_t DeviceBatch::faults() const {
  std::uint32_t bits = 0;
  check(cudaMemcpy(&bits, arguments.sequences.faults, sizeof bits, cudaMemcpyDeviceToHost));
  return bits;
}

void DeviceBatch::poke(const int32_t* array, int64_t index, int32_t value) {
  check(cudaMemcpy(const_cast<int32_t*>(array) + index, &value, sizeof value,
                   cudaMemcpyHostToDevice));
}

testing::AssertionResult is_accurate(const Batch& batch,
                                     const std::vector<Results<float>>& results) {
  for (std::size_t i = 0; i < batch.size(); ++i) {
    Errors limits = error_limits(batch[i]);
    // The overall limit is for a mean over many rows.
    if (results[i].out.size() < 1024) limits.overall = limits.worst_row;
    if (const Errors errors = measure_errors(batch[i], results[i]); !errors.within(limits)) {
      return testing::AssertionFailure()
             << "sequence " << i << " of " << batch[i].q.shape.seq << " x " << batch[i].k.shape.seq
             << ": relative L2 " << errors.overall << ", worst row " << errors.worst_row << ", LSE "
             << errors.lse;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult is_solved(const Batch& batch, const Layout& layout) {
  DeviceBatch on_device(batch, layout);
  const auto results = on_device.solve();
  if (on_device.faults() != 0)
    return testing::AssertionFailure() << "faults " << on_device.faults();
  return is_accurate(batch, results);
}

}  // namespace fmha::host
