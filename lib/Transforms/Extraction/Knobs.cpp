#include "Knobs.h"

using namespace mlir;
using namespace mlir::luminal;

/// The knob that is about `topic` and `subject`: by both, or by the topic.
static Choices::const_iterator findKnob(const Choices &knobs, Topic topic,
                                        unsigned subject) {
  StringRef name = topicName(topic);
  auto found = knobs.find((name + Twine(subject)).str());
  return found == knobs.end() ? knobs.find(name.str()) : found;
}

llvm::Expected<State> luminal::setKnobs(const RegionGraph &graph, State state,
                                        const Choices &knobs) {
  for (const auto &[root, kernel] : state.program.entries)
    Tuner(graph, root, state.choices).reset();
  // An answer may bring further questions, and further kernels.
  for (Choices before{{"", 0}}; before != state.choices;) {
    before = state.choices;
    state.program = Program::build(graph, state.choices, &state.program);
    for (const auto &[root, kernel] : state.program.entries)
      for (const Question &question : kernel->questions)
        if (auto knob = findKnob(knobs, question.topic, question.subject);
            knob != knobs.end())
          state.choices[question.key] = knob->second;
  }

  std::set<StringRef> taken;
  for (const auto &[root, kernel] : state.program.entries) {
    auto take = [&](Topic topic, unsigned subject, int64_t answer) {
      if (auto knob = findKnob(knobs, topic, subject);
          knob != knobs.end() && knob->second == answer)
        taken.insert(knob->first);
    };
    for (const Question &question : kernel->questions)
      take(question.topic, question.subject, question.answer);
    for (auto [topic, subject, answer] : kernel->settled)
      take(topic, subject, answer);
  }
  for (const auto &[name, answer] : knobs) {
    if (!isTopicName(StringRef(name).rtrim("0123456789")))
      return llvm::createStringError("there is no knob '" + name + "'");
    // What is not offered is off.
    if (!taken.contains(name) &&
        (answer || llvm::any_of(state.choices, [&](const auto &choice) {
           return StringRef(choice.first).split('.').second.starts_with(name);
         })))
      return llvm::createStringError("no kernel offers " + name + "=" +
                                     Twine(answer) + " beside the other knobs");
  }
  return state;
}
