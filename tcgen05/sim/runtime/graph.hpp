#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sim/check/streams/task.hpp"

namespace sim {

/// What can be put in a stream or a graph.
struct Work {
  enum class Kind : std::uint8_t { kernel, dependent_kernel, other };

  std::string what;  // For findings.
  /// It may add to the task's `ended`, which then holds for all that follows the task.
  std::function<void(Task&)> run;
  Kind kind = Kind::other;
};

struct GraphNode {
  Work work;
  std::vector<std::size_t> dependencies;  // The first is its stream's previous node, if it had one.
};

/// In the order of capture, so each node comes after its dependencies.
using Graph = std::vector<GraphNode>;

/// Numbers the tasks of each queue, and knows which of them the host has waited for.
class Queues {
 public:
  /// One whose tasks have all been waited for is used again, which keeps clocks short.
  std::size_t open();
  void close(std::size_t queue) { closed_.push_back(queue); }

  /// Runs work that begins once `ended` has, and returns what has ended when it is done.
  QueueClock run(const Work& work, std::size_t queue, const std::string& where, QueueClock ended,
                 bool follows_kernel);

  [[nodiscard]] const QueueClock& issued() const { return issued_; }
  [[nodiscard]] const QueueClock& awaited() const { return awaited_; }
  void await(const QueueClock& ended) { awaited_.join(ended); }
  void await(const Task& task) {
    awaited_.join(task.ended);
    awaited_.raise(task.queue, task.number);
  }

 private:
  std::size_t count_ = 0;
  std::vector<std::size_t> closed_;
  QueueClock issued_;
  QueueClock awaited_;
};

/// An instantiated graph. Its nodes are divided into chains, each of which is a queue.
class ExecutableGraph {
 public:
  ExecutableGraph(Graph graph, Queues& queues);
  ExecutableGraph(const ExecutableGraph&) = delete;
  ExecutableGraph& operator=(const ExecutableGraph&) = delete;
  ~ExecutableGraph();

  /// Runs the nodes as part of a task, for as long as `may_go_on` holds.
  void run(Task& launch, const std::function<bool()>& may_go_on);

 private:
  Graph graph_;
  Queues& queues_;
  std::vector<std::size_t> own_queues_;
  std::vector<std::size_t> queue_of_node_;
  QueueClock last_launch_;  // A GPU runs the launches of one graph in turn.
};

}  // namespace sim
