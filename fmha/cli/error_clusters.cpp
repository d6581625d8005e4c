#include "error_clusters.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>

#include "reference.hpp"

namespace fmha::host {
namespace {

using std::int64_t;
using Indices = std::set<int64_t>;
using Vector = std::vector<double>;

// Keys are reported in tiles of this size, whatever tile the kernel itself uses.
constexpr int64_t kTileKeys = 64;
// Searching a row's key tiles costs as much as its reference.
constexpr std::size_t kMaxSearchedRows = 256;

struct Row {
  int64_t batch;
  int64_t query;
  int64_t head;
  std::span<const float> actual;
  std::span<const double> expected;
  double error;  // Relative L2.

  [[nodiscard]] Vector residual() const {
    Vector difference(actual.size());
    std::ranges::transform(actual, expected, difference.begin(), std::minus{});
    return difference;
  }
};

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// Writes runs, as in "3, 8-15". Index i stands for the `unit` items from i * unit, up to `end`.
std::string list(const Indices& indices, int64_t unit = 1, int64_t end = INT64_MAX) {
  constexpr int kMaxRuns = 6;
  std::string text;
  int runs = 0;
  for (auto next = indices.begin(); next != indices.end();) {
    if (runs++ == kMaxRuns)
      return fmt::format("{} and {} more", text, std::distance(next, indices.end()));
    const int64_t first = *next * unit;
    int64_t index = *next;
    for (++next; next != indices.end() && *next == index + 1; ++next) ++index;
    const int64_t last = std::min((index + 1) * unit, end) - 1;
    text += fmt::format("{}{}", text.empty() ? "" : ", ", first);
    if (last != first) text += fmt::format("-{}", last);
  }
  return text;
}

std::string list_or_all(const Indices& indices, int64_t count) {
  return std::ssize(indices) == count && count > 1 ? "all" : list(indices);
}

std::vector<Row> split_rows(const Shape& shape, const Results<float>& results,
                            const Results<double>& expected) {
  std::vector<Row> rows;
  for (int64_t i = 0; i < std::ssize(expected.lse); ++i) {
    const auto actual = std::span(results.out).subspan(i * shape.dim, shape.dim);
    const auto wanted = std::span(expected.out).subspan(i * shape.dim, shape.dim);
    rows.push_back({.batch = i / shape.heads / shape.seq,
                    .query = i / shape.heads % shape.seq,
                    .head = i % shape.heads,
                    .actual = actual,
                    .expected = wanted,
                    .error = relative_error(actual.data(), wanted.data(), shape.dim)});
  }
  return rows;
}

std::string describe_rows(const Shape& shape, const std::vector<Row>& rows) {
  Indices batches;
  Indices queries;
  Indices heads;
  for (const Row& row : rows)
    batches.insert(row.batch), queries.insert(row.query), heads.insert(row.head);
  std::string text =
      fmt::format("{} of {}: queries {}", rows.size(), shape.batch * shape.seq * shape.heads,
                  list_or_all(queries, shape.seq));
  if (shape.heads > 1) text += "; heads " + list_or_all(heads, shape.heads);
  if (shape.batch > 1) text += "; batch entries " + list_or_all(batches, shape.batch);
  return text;
}

std::string describe_worst(const std::vector<Row>& rows) {
  const Row& row = *std::ranges::max_element(rows, {}, &Row::error);
  const Vector residual = row.residual();
  const auto size = [](double miss) { return std::isnan(miss) ? INFINITY : std::abs(miss); };
  const auto column = std::ranges::max_element(residual, {}, size) - residual.begin();
  return fmt::format(
      "worst row: query {} of head {}, batch entry {}; its column {} is {:.6g} for {:.6g}",
      row.query, row.head, row.batch, column, row.actual[column], row.expected[column]);
}

// The columns whose root-mean-square error, relative to their rows' size, is beyond the limit.
Indices wrong_columns(const std::vector<Row>& wrong, double limit) {
  Vector squares(wrong[0].actual.size());
  for (const Row& row : wrong) {
    const Vector residual = row.residual();
    const double scale = dot(row.expected, row.expected) / squares.size();
    for (std::size_t i = 0; i < squares.size(); ++i)
      squares[i] += residual[i] == 0 ? 0 : residual[i] * residual[i] / scale;
  }
  Indices columns;
  for (int64_t i = 0; i < std::ssize(squares); ++i) {
    if (!(squares[i] / wrong.size() < limit * limit)) columns.insert(i);
  }
  return columns;
}

// Takes a direction out of a vector.
void remove_component(Vector& vector, std::span<const double> direction) {
  const double length = dot(direction, direction);
  const double amount = length == 0 ? 0 : dot(vector, direction) / length;
  for (std::size_t i = 0; i < vector.size(); ++i) vector[i] -= amount * direction[i];
}

// Losing, repeating or misscaling a key tile has two effects on a row. It adds a multiple of that
// tile's P V, and it changes the softmax sum, which scales the whole row. This removes the scaling
// from the row's error, and adds to `shares[tile]` the fraction of the rest that lies along the
// tile's P V. Returns false if the row is only scaled, or not finite.
bool add_explained_shares(const Problem& problem, const Row& row, Vector& shares) {
  Vector residual = row.residual();
  const double whole = dot(residual, residual);
  remove_component(residual, row.expected);
  const double unexplained = dot(residual, residual);
  if (!(unexplained > whole / 10)) return false;

  const Vector weights = key_weights(problem, row.batch, row.query, row.head);
  const int64_t kv_head = row.head / (problem.q.shape.heads / problem.k.shape.heads);
  for (int64_t tile = 0; tile < std::ssize(shares); ++tile) {
    Vector part(residual.size());
    for (int64_t key = tile * kTileKeys;
         key < std::min((tile + 1) * kTileKeys, std::ssize(weights)); ++key) {
      const float* value = problem.v.row(row.batch, key, kv_head);
      for (std::size_t i = 0; i < part.size(); ++i) part[i] += weights[key] * value[i];
    }
    remove_component(part, row.expected);
    Vector left = residual;
    remove_component(left, part);
    shares[tile] += 1 - dot(left, left) / unexplained;
  }
  return true;
}

Indices tiles_that_explain(const Problem& problem, const std::vector<Row>& wrong, int64_t tiles) {
  Vector shares(tiles);
  int searched = 0;
  for (std::size_t i = 0; i < wrong.size(); i += wrong.size() / kMaxSearchedRows + 1)
    searched += add_explained_shares(problem, wrong[i], shares) ? 1 : 0;
  // An unrelated tile still explains about 1 / dim of the error.
  const double chance = 1.0 / (problem.v.shape.dim - 1);
  Indices found;
  for (int64_t tile = 0; searched != 0 && tile < tiles; ++tile) {
    const double share = shares[tile] / searched;
    if (share > std::max(0.25, 3 * chance) && share > 0.75 * std::ranges::max(shares) / searched)
      found.insert(tile);
  }
  return found;
}

// Under a mask, a corrupt key tile spoils just the queries that see it. This finds the tiles that
// every wrong query sees and no right one sees whole, which also works when the rows are NaN.
Indices tiles_seen_only_by(const Problem& problem, const std::vector<Row>& wrong, int64_t tiles) {
  Indices queries;
  for (const Row& row : wrong) queries.insert(row.query);
  Indices found;
  for (int64_t tile = 0; std::ssize(queries) < problem.q.shape.seq && tile < tiles; ++tile) {
    bool fits = true;
    for (int64_t query = 0; fits && query < problem.q.shape.seq; ++query) {
      const int64_t keys = std::min(kTileKeys, problem.k.shape.seq - tile * kTileKeys);
      int64_t seen = 0;
      for (int64_t i = 0; i < keys; ++i)
        seen += is_visible(problem, query, tile * kTileKeys + i) ? 1 : 0;
      fits = queries.contains(query) ? seen != 0 : seen != keys;
    }
    if (fits) found.insert(tile);
  }
  return found;
}

std::string describe_key_tiles(const Problem& problem, const std::vector<Row>& wrong) {
  const int64_t keys = problem.k.shape.seq;
  const int64_t tiles = (keys + kTileKeys - 1) / kTileKeys;
  if (tiles <= 1) return "there is no more than one";
  const auto name = [&](const Indices& found) {
    return fmt::format("{} (keys {})", list(found), list(found, kTileKeys, keys));
  };
  if (const Indices found = tiles_that_explain(problem, wrong, tiles); !found.empty())
    return name(found) + ", as if lost, repeated or wrongly scaled";
  if (const Indices found = tiles_seen_only_by(problem, wrong, tiles); !found.empty())
    return name(found) + ", which every wrong row sees, and no right row sees in full";
  return "none stands out";
}

}  // namespace

std::vector<std::string> locate_errors(const Problem& problem, const Results<float>& results,
                                       const Results<double>& expected) {
  const Shape shape = problem.out_shape();
  const std::vector<Row> rows = split_rows(shape, results, expected);
  if (rows.empty()) return {};
  // Small errors in many rows can exceed the overall limit while no row exceeds the limit for rows.
  const Errors limits = error_limits(problem);
  const bool is_spread = measure_errors(results, expected).overall >= limits.overall &&
                         std::ranges::max(rows, {}, &Row::error).error < limits.worst_row;
  const double limit = is_spread ? limits.overall : limits.worst_row;

  std::vector<Row> wrong;
  std::vector<Row> wrong_lse;
  for (const Row& row : rows) {
    if (row.error >= limit) wrong.push_back(row);
    const int64_t i = (row.batch * shape.heads + row.head) * shape.seq + row.query;
    if (!results.lse.empty() && absolute_error(results.lse[i], expected.lse[i]) >= limits.lse)
      wrong_lse.push_back(row);
  }

  std::vector<std::string> lines{describe_worst(rows)};
  if (!wrong_lse.empty())
    lines.push_back("rows with a wrong LSE: " + describe_rows(shape, wrong_lse));
  if (wrong.empty()) {
    lines.emplace_back("no rows, columns or key tiles of the output are beyond the limits");
    return lines;
  }
  lines.push_back("wrong rows: " + describe_rows(shape, wrong));
  lines.push_back("wrong columns: " + list_or_all(wrong_columns(wrong, limit), shape.dim));
  lines.push_back(
      fmt::format("key tiles of {}: {}", kTileKeys, describe_key_tiles(problem, wrong)));
  return lines;
}

}  // namespace fmha::host
