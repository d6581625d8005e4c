#include "sim/runtime/graph.hpp"

#include <algorithm>

namespace sim {

std::size_t Queues::open() {
  const auto idle = std::ranges::find_if(
      closed_, [&](std::size_t queue) { return issued_[queue] <= awaited_[queue]; });
  if (idle == closed_.end()) return count_++;
  const std::size_t queue = *idle;
  closed_.erase(idle);
  return queue;
}

QueueClock Queues::run(const Work& work, std::size_t queue, const std::string& where,
                       QueueClock ended, bool follows_kernel) {
  Task task{.what = work.what,
            .where = where,
            .queue = queue,
            .number = issued_[queue] + 1,
            .ended = std::move(ended),
            .is_dependent = work.kind == Work::Kind::dependent_kernel && follows_kernel &&
                            awaited_[queue] < issued_[queue]};
  task.ended.join(awaited_);
  task.ended.raise(queue, issued_[queue]);
  issued_.raise(queue, task.number);
  work.run(task);
  task.ended.raise(queue, task.number);
  return std::move(task.ended);
}

ExecutableGraph::ExecutableGraph(Graph graph, Queues& queues)
    : graph_(std::move(graph)), queues_(queues) {
  std::vector<bool> is_continued(graph_.size());
  for (const GraphNode& node : graph_) {
    const auto end_of_chain = std::ranges::find_if(
        node.dependencies, [&](std::size_t other) { return !is_continued[other]; });
    if (end_of_chain == node.dependencies.end()) {
      queue_of_node_.push_back(own_queues_.emplace_back(queues.open()));
    } else {
      is_continued[*end_of_chain] = true;
      queue_of_node_.push_back(queue_of_node_[*end_of_chain]);
    }
  }
}

ExecutableGraph::~ExecutableGraph() {
  for (const std::size_t queue : own_queues_) queues_.close(queue);
}

void ExecutableGraph::run(Task& launch, const std::function<bool()>& may_go_on) {
  launch.ended.join(last_launch_);
  std::vector<QueueClock> ends;
  for (std::size_t i = 0; i < graph_.size() && may_go_on(); ++i) {
    const auto& [work, dependencies] = graph_[i];
    QueueClock ended = launch.ended;
    for (const std::size_t other : dependencies) ended.join(ends[other]);
    const bool follows_kernel = !dependencies.empty() &&
                                queue_of_node_[dependencies[0]] == queue_of_node_[i] &&
                                graph_[dependencies[0]].work.kind != Work::Kind::other;
    ends.push_back(queues_.run(work, queue_of_node_[i],
                               "node " + std::to_string(i + 1) + " of a graph in " + launch.where,
                               std::move(ended), follows_kernel));
  }
  for (const QueueClock& end : ends) launch.ended.join(end);
  last_launch_ = launch.ended;
}

}  // namespace sim
