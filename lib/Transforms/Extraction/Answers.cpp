#include "Answers.h"

using namespace mlir;
using namespace mlir::luminal;

static constexpr std::array kNames = {
    "global",  "layout", "form",      "shortcut", "stack",     "chunk",
    "node",    "flat",   "block",     "outer",    "inner",     "cores",
    "share",   "pack",   "store",     "leave",    "acc",       "through",
    "threads", "group",  "lanes",     "run",      "stage",     "shared",
    "pad",     "matrix", "fragments", "pair",     "transpose", "down",
    "across",  "rows",   "columns",   "depth",    "held",      "swizzle",
    "stages",  "bulk",   "prefetch",  "persist",  "restage"};

StringRef luminal::topicName(Topic topic) {
  return kNames[static_cast<size_t>(topic)];
}

bool luminal::isTopicName(StringRef name) {
  return llvm::is_contained(kNames, name);
}

std::string luminal::choiceKey(Topic topic, unsigned subject, unsigned kernel) {
  std::string key = topic <= Topic::Chunk ? "" : std::to_string(kernel) + '.';
  key += topicName(topic);
  key += std::to_string(subject);
  return key;
}

int64_t Answers::ask(Topic topic, unsigned subject, const Options &options) {
  if (options.size() == 1) {
    settled.emplace_back(topic, subject, options.front());
    return options.front();
  }
  auto [entry, isNew] = asked.try_emplace(
      {static_cast<unsigned>(topic), subject}, questions.size());
  if (isNew) {
    Question question{topic, subject, choiceKey(topic, subject, kernel)};
    if (dice && !choices.contains(question.key)) {
      // All the later topics hang on the one of fragments.
      double chance =
          topic < Topic::Fragments ? dice->boldness : std::sqrt(dice->boldness);
      bool bold = drawFraction(dice->engine) <
                  (topic == Topic::Fragments ? 4 * chance : chance);
      choices[question.key] =
          bold ? options[draw(dice->engine, options.size())] : kDefaultAnswer;
    }
    if (auto found = choices.find(question.key); found != choices.end())
      question.given = found->second;
    questions.push_back(std::move(question));
  }

  Question &question = questions[entry->second];
  for (int64_t option : options)
    if (!llvm::is_contained(question.options, option))
      question.options.push_back(option);
  bool offered = question.given && llvm::is_contained(options, *question.given);
  return question.answer = offered ? *question.given : options.front();
}
