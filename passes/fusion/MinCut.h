#pragma once

#include <vector>

namespace solder::fusion {

/// A choice of side for each node, at the least total cost.
class MinCut {
public:
  static constexpr int kSource = 0, kSink = 1;
  static constexpr double kForbidden = 1e30;

  int addNode() { return nodes++; }
  /// It costs this much if `from` is on the source's side and `to` on the sink's.
  void charge(int from, int to, double cost) { edges.push_back({from, to, cost}); }

  struct Solution {
    double cost;
    /// Of the cheapest choices, the one with the most nodes there.
    std::vector<bool> isOnSinkSide;
  };
  Solution solve() const;

private:
  struct Edge {
    int from, to;
    double cost;
  };
  int nodes = 2;
  std::vector<Edge> edges;
};

} // namespace solder::fusion
