#include "Luminal/EGraph/Saturation.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "gtest/gtest.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

class EGraphTest : public testing::Test {
protected:
  EGraphTest() {
    context.loadDialect<LuminalDialect>();
    module = parseSourceString<ModuleOp>(R"(
      luminal.region @r axes() constants [] {
        %one = luminal.constant 1.0 : f32
        %two = luminal.constant 2.0 : f32
        %out = luminal.store %one to [] : !luminal.term<f32> -> tensor<f32>
        luminal.yield %out : tensor<f32>
      })",
                                         &context);
    Operation *first = &module->lookupSymbol<RegionOp>("r").getBody()->front();
    graph.emplace(ArrayRef{first, first->getNextNode()});
    one = graph->classOf(graph->nodes()[0]);
    two = graph->classOf(graph->nodes()[1]);
  }

  /// A rewrite that never ends: sin(x) = sin(sqrt(x)).
  Stage endless() {
    graph->make<SinOp>(one);
    return {{"endless", [this](Operation *node, SmallVectorImpl<Value> &equal) {
               if (isa<SinOp>(node))
                 equal.push_back(graph->make<SinOp>(
                     graph->make<SqrtOp>(node->getOperand(0))));
             }}};
  }

  MLIRContext context;
  OwningOpRef<ModuleOp> module;
  std::optional<EGraph> graph;
  Value one, two;
};

TEST_F(EGraphTest, EqualNodesAreOneWhateverTheOrderOfCommutingOperands) {
  EXPECT_EQ(graph->make<AddOp>(one, two), graph->make<AddOp>(two, one));
  EXPECT_NE(graph->make<ModOp>(one, two), graph->make<ModOp>(two, one));
}

TEST_F(EGraphTest, RebuildingRestoresCongruence) {
  Value a = graph->make<SinOp>(graph->make<SqrtOp>(one));
  Value b = graph->make<SinOp>(graph->make<SqrtOp>(two));
  EXPECT_TRUE(graph->merge(two, one));
  EXPECT_NE(graph->find(a), graph->find(b));
  graph->rebuild();
  EXPECT_EQ(graph->find(a), graph->find(b));
  EXPECT_EQ(graph->nodes(a).size(), 1U);
  EXPECT_EQ(graph->nodes(two).front(), graph->nodes().front());
  runStages(*graph, {}, {});
  EXPECT_TRUE(succeeded(verify(*module)));
}

TEST_F(EGraphTest, ClassesOfDifferentTypesStayApart) {
  EXPECT_FALSE(graph->merge(one, graph->make<LessThanOp>(one, two)));
}

TEST_F(EGraphTest, StopsAtTheNodeLimit) {
  EXPECT_EQ(runStages(*graph, endless(), {.nodes = 20}).getStop(),
            StopReason::NodeLimit);
}

TEST_F(EGraphTest, StopsAtTheTimeLimit) {
  EXPECT_EQ(runStages(*graph, endless(), {.seconds = 1e-12}).getStop(),
            StopReason::TimeLimit);
}

TEST_F(EGraphTest, StopsAtTheIterationLimitAndCounts) {
  EGraphOp op = runStages(*graph, endless(), {.iterations = 5});
  EXPECT_EQ(op.getStop(), StopReason::IterationLimit);
  EXPECT_EQ(op.getCounts().getAs<IntegerAttr>("endless").getInt(), 5);
}

} // namespace
