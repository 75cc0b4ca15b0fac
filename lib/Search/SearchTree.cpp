#include "SearchTree.h"

using namespace mlir;
using namespace mlir::luminal;
namespace json = llvm::json;

Change mlir::luminal::findChange(const Choices &from, const Choices &to) {
  Change change;
  for (const auto &[key, answer] : from)
    if (!to.contains(key))
      change[key] = std::nullopt;
  for (const auto &[key, answer] : to)
    if (auto old = from.find(key); old == from.end() || old->second != answer)
      change[key] = answer;
  return change;
}

void mlir::luminal::applyChange(const Change &change, Choices &choices) {
  for (const auto &[key, answer] : change) {
    if (answer)
      choices[key] = *answer;
    else
      choices.erase(key);
  }
}

Choices SearchTree::getChoices(int64_t position) const {
  SmallVector<const Change *> changes;
  for (; position != kNone; position = nodes[position].base)
    changes.push_back(&nodes[position].change);
  Choices choices;
  for (const Change *change : llvm::reverse(changes))
    applyChange(*change, choices);
  return choices;
}

int64_t SearchTree::findCommonBase(int64_t a, int64_t b) const {
  while (a != b) {
    int64_t &later = a > b ? a : b;
    later = nodes[later].base;
  }
  return a;
}

double SearchTree::getOwnShare(int64_t position, int64_t other) const {
  const Node &node = nodes[position];
  double own = 0, all = 1e-12;
  for (auto [kernel, seconds] : llvm::zip(node.kernels, node.kernelSeconds)) {
    all += seconds;
    if (other == kNone || !llvm::is_contained(nodes[other].kernels, kernel))
      own += seconds;
  }
  return own / all;
}

void SearchTree::backUp(int64_t position) {
  for (;; position = nodes[position].parent) {
    Summary &summary = summaries[position + 1];
    summary.best =
        position != kNone && nodes[position].isMeasured() ? position : kNone;
    for (int64_t child : summary.children) {
      int64_t best = below(child).best;
      // The earlier program keeps a tie, as the incumbent does.
      if (best != kNone &&
          (summary.best == kNone ||
           std::pair(nodes[best].score, best) <
               std::pair(nodes[summary.best].score, summary.best)))
        summary.best = best;
    }
    if (position == kNone)
      return;
  }
}

int64_t SearchTree::add(Node node) {
  int64_t position = size();
  summaries[node.parent + 1].children.push_back(position);
  nodes.push_back(std::move(node));
  summaries.emplace_back();
  for (int64_t above = position; above != kNone;) {
    above = nodes[above].parent;
    ++summaries[above + 1].visits;
  }
  backUp(position);
  return position;
}

void SearchTree::setScore(int64_t position, double score,
                          std::vector<double> kernelSeconds) {
  Node &node = nodes[position];
  node.score = score;
  if (kernelSeconds.size() == node.kernels.size())
    node.kernelSeconds = std::move(kernelSeconds);
  backUp(position);
}

void SearchTree::rescale(double factor) {
  for (Node &node : nodes)
    if (node.passed())
      node.score *= factor;
}

std::string SearchTree::print() const {
  json::Array list;
  for (const Node &node : nodes) {
    if (!node.isMeasured())
      break;
    json::Object change;
    for (const auto &[key, answer] : node.change)
      change[key] = answer;
    list.push_back(json::Object{{"parent", node.parent},
                                {"base", node.base},
                                {"level", static_cast<int64_t>(node.level)},
                                {"change", std::move(change)},
                                {"move", node.move},
                                {"program", node.program},
                                {"kernels", node.kernels},
                                {"kernel_seconds", node.kernelSeconds},
                                {"score", node.score}});
  }
  return llvm::formatv("{0}", json::Value(std::move(list)));
}

/// A node that may follow `count` others.
static std::optional<SearchTree::Node> parseNode(const json::Value &value,
                                                 int64_t count) {
  SearchTree::Node node;
  int64_t level = 0, move = 0, program = 0;
  std::vector<int64_t> kernels;
  json::Path::Root root;
  json::ObjectMapper fields(value, root);
  if (!fields || !fields.map("parent", node.parent) ||
      !fields.map("base", node.base) || !fields.map("level", level) ||
      !fields.map("change", node.change) || !fields.map("move", move) ||
      !fields.map("program", program) || !fields.map("kernels", kernels) ||
      !fields.map("kernel_seconds", node.kernelSeconds) ||
      !fields.map("score", node.score))
    return std::nullopt;
  auto isEarlier = [&](int64_t position) {
    return position >= SearchTree::kNone && position < count;
  };
  if (!isEarlier(node.parent) || !isEarlier(node.base) || level < 0 ||
      level > static_cast<int64_t>(MoveLevel::Knob) || !node.isMeasured() ||
      kernels.size() != node.kernelSeconds.size())
    return std::nullopt;
  node.level = static_cast<MoveLevel>(level);
  node.move = static_cast<uint32_t>(move);
  node.program = static_cast<uint32_t>(program);
  node.kernels.assign(kernels.begin(), kernels.end());
  return node;
}

SearchTree SearchTree::parse(StringRef text) {
  std::optional<json::Value> list = llvm::expectedToOptional(json::parse(text));
  if (!list || !list->getAsArray())
    return {};
  SearchTree tree;
  for (const json::Value &value : *list->getAsArray()) {
    std::optional<Node> node = parseNode(value, tree.size());
    if (!node)
      return {};
    tree.add(std::move(*node));
  }
  return tree;
}
