#include "passes/fusion/MinCut.h"

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/boykov_kolmogorov_max_flow.hpp>

namespace solder::fusion {
namespace {

using Link =
    boost::adjacency_list_traits<boost::vecS, boost::vecS, boost::directedS>::edge_descriptor;
struct Pipe {
  double capacity = 0, residual = 0;
  Link reverse;
};
using Network =
    boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, boost::no_property, Pipe>;

} // namespace

MinCut::Solution MinCut::solve() const {
  Network network(nodes);
  for (const Edge &edge : edges) {
    if (edge.cost <= 0 || edge.from == edge.to || edge.from == kSink || edge.to == kSource)
      continue;
    Link forth = add_edge(edge.from, edge.to, Pipe{.capacity = edge.cost}, network).first;
    network[forth].reverse = add_edge(edge.to, edge.from, Pipe{.reverse = forth}, network).first;
  }
  std::vector<boost::default_color_type> colors(nodes);
  Solution solution{boost::boykov_kolmogorov_max_flow(
      network, get(&Pipe::capacity, network), get(&Pipe::residual, network),
      get(&Pipe::reverse, network), colors.data(), get(boost::vertex_index, network), kSource,
      kSink)};
  for (boost::default_color_type color : colors)
    solution.isOnSinkSide.push_back(color != boost::black_color);
  return solution;
}

} // namespace solder::fusion
