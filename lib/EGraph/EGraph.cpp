#include "Luminal/EGraph/EGraph.h"

using namespace mlir;
using namespace mlir::luminal;

unsigned NodeInfo::getHashValue(const Operation *node) {
  auto *op = const_cast<Operation *>(node);
  return llvm::hash_combine(op->getName(), op->hashProperties(),
                            op->getResult(0).getType(),
                            llvm::hash_combine_range(op->getOperands()));
}

bool NodeInfo::isEqual(const Operation *a, const Operation *b) {
  if (a == b)
    return true;
  if (a == getEmptyKey() || a == getTombstoneKey() || b == getEmptyKey() ||
      b == getTombstoneKey())
    return false;
  auto *x = const_cast<Operation *>(a), *y = const_cast<Operation *>(b);
  return x->getName() == y->getName() &&
         x->getResult(0).getType() == y->getResult(0).getType() &&
         llvm::equal(x->getOperands(), y->getOperands()) &&
         x->getName().compareOpProperties(x->getPropertiesStorage(),
                                          y->getPropertiesStorage());
}

EGraph::EGraph(ArrayRef<Operation *> ops)
    : builder(ops.front()->getContext()),
      loc(ops.front()->getParentOp()->getLoc()) {
  DenseSet<Operation *> inside(ops.begin(), ops.end());
  SmallVector<Value> roots;
  for (Operation *op : ops)
    if (llvm::any_of(op->getUsers(),
                     [&](Operation *user) { return !inside.contains(user); }))
      roots.push_back(op->getResult(0));

  builder.setInsertionPointToStart(ops.front()->getBlock());
  graph =
      EGraphOp::create(builder, loc, ValueRange(roots).getTypes(),
                       StopReason::Saturated, builder.getDictionaryAttr({}));
  builder.createBlock(&graph.getBodyRegion());
  IRMapping classOfValue;
  for (Operation *op : ops) {
    Operation *node = builder.clone(*op, classOfValue);
    classOfValue.map(op->getResult(0), add(node));
  }
  auto yield =
      YieldOp::create(builder, loc, llvm::map_to_vector(roots, [&](Value v) {
                        return classOfValue.lookup(v);
                      }));
  builder.setInsertionPoint(yield);

  for (auto [old, result] : llvm::zip(roots, graph.getResults()))
    old.replaceAllUsesWith(result);
  for (Operation *op : llvm::reverse(ops))
    op->erase();
}

unsigned EGraph::root(Value eclass) {
  unsigned number = numbers.at(eclass);
  while (classes[number].parent != number)
    number = classes[number].parent = classes[classes[number].parent].parent;
  return number;
}

Value EGraph::find(Value eclass) {
  return numbers.contains(eclass) ? classes[root(eclass)].op.getResult()
                                  : eclass;
}

Value EGraph::classOf(Operation *node) { return find(owners.at(node)); }

ArrayRef<Operation *> EGraph::nodes(Value eclass) {
  return classes[root(eclass)].members;
}

void EGraph::canonicalize(Operation *node) {
  for (OpOperand &operand : node->getOpOperands())
    operand.set(find(operand.get()));
  // Sorting the operands takes the place of a commutativity rule.
  if (node->hasTrait<OpTrait::IsCommutative>() && node->getNumOperands() == 2 &&
      numbers.lookup(node->getOperand(0)) > numbers.lookup(node->getOperand(1)))
    node->setOperands({node->getOperand(1), node->getOperand(0)});
}

Value EGraph::add(Operation *node) {
  canonicalize(node);
  if (Value known = table.lookup(node)) {
    node->erase();
    return find(known);
  }
  if (origin)
    node->setDiscardableAttr(kRuleAttr, origin);
  // A class gets its operands in `finish`, so that nodes can be erased freely.
  auto eclass = EClassOp::create(builder, node->getLoc(),
                                 node->getResult(0).getType(), ValueRange());
  unsigned number = classes.size();
  numbers[eclass] = number;
  classes.push_back({eclass, number, {node}});
  table[node] = owners[node] = eclass;
  allNodes.push_back(node);
  return eclass;
}

Value EGraph::remake(Operation *model, ValueRange operands, Type type) {
  Operation *node = builder.clone(*model);
  node->setOperands(operands);
  node->getResult(0).setType(type);
  return add(node);
}

bool EGraph::merge(Value a, Value b) {
  unsigned older = root(a), newer = root(b);
  if (older == newer || a.getType() != b.getType())
    return false;
  if (older > newer)
    std::swap(older, newer);
  classes[newer].parent = older;
  llvm::append_range(classes[older].members, classes[newer].members);
  classes[newer].members.clear();
  dirty = true;
  return true;
}

void EGraph::rebuild() {
  while (std::exchange(dirty, false)) {
    table.clear();
    llvm::erase_if(allNodes, [&](Operation *node) {
      canonicalize(node);
      auto [entry, isNew] = table.try_emplace(node, classOf(node));
      if (isNew)
        return false;
      merge(entry->second, classOf(node));
      owners.erase(node);
      node->erase();
      return true;
    });
    for (Class &eclass : classes)
      eclass.members.clear();
    for (Operation *node : allNodes)
      classes[root(owners.at(node))].members.push_back(node);
  }
}

EGraphOp EGraph::finish(StopReason stop, DictionaryAttr counts) {
  rebuild();
  canonicalize(&graph.getBody()->back());
  for (Class &eclass : classes) {
    if (eclass.members.empty()) {
      eclass.op.erase();
      continue;
    }
    for (Operation *node : eclass.members) {
      node->moveBefore(eclass.op);
      eclass.op.getNodesMutable().append(node->getResult(0));
    }
  }
  graph.setStop(stop);
  graph.setCountsAttr(counts);
  return graph;
}
