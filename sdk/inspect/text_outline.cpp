// Splits graph text into its statements. The host has checked them, so this only finds their parts.
#include <charconv>
#include <set>
#include <utility>

#include "inspect/outline.hpp"

namespace graft::inspect {
namespace {

bool is_word_letter(char letter) {
  return letter == '_' || (letter > 0 && std::isalnum(letter) != 0);
}

std::string spelt(std::string_view name) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "\"";
  for (const char letter : name) {
    const auto byte = static_cast<uint8_t>(letter);
    const bool is_plain = byte >= ' ' && byte <= '~' && letter != '"' && letter != '\\';
    text += is_plain ? concat(letter) : concat("\\x", kDigits[byte >> 4], kDigits[byte & 15]);
  }
  return text + '"';
}

// A word, a number, a string, a value, or one other character.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) {
    if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
    take();
  }

  std::string_view peek() const { return next_; }
  bool accept(std::string_view token) {
    const bool is_next = next_ == token;
    if (is_next) take();
    return is_next;
  }

  std::string_view take() {
    while (rest_.starts_with('#') ||
           (!rest_.empty() && rest_.front() > 0 && std::isspace(rest_.front()) != 0))
      rest_.remove_prefix(rest_.front() == '#' ? std::min(rest_.find_first_of("\r\n"), rest_.size())
                                               : 1);
    last_end_ = next_.data() + next_.size();
    const std::string_view taken = std::exchange(next_, rest_.substr(0, length_of_next()));
    rest_.remove_prefix(next_.size());
    return taken;
  }

  // What a word, a string or a value stands for.
  std::string take_name() {
    std::string_view token = take();
    if (token.starts_with('%')) token.remove_prefix(1);
    if (!token.starts_with('"')) return std::string(token);
    std::string name;
    for (size_t at = 1; at + 1 < token.size(); ++at) {
      const bool is_escape = token[at] == '\\';
      auto byte = static_cast<uint8_t>(token[is_escape ? ++at : at]);
      if (is_escape && byte == 'x' && at + 3 < token.size()) {
        std::from_chars(&token[at + 1], &token[at + 3], byte, 16);
        at += 2;
      }
      name += static_cast<char>(byte);
    }
    return name;
  }

  // From a token that `peek` gave to the last one taken.
  std::string_view since(std::string_view first) const {
    return {std::to_address(first.begin()), last_end_};
  }

 private:
  size_t length_of_next() const {
    const bool is_value = rest_.starts_with('%');
    size_t end = is_value ? 1 : 0;
    if (rest_.substr(end).starts_with('"')) {
      for (++end; end < rest_.size() && rest_[end] != '"';) end += rest_[end] == '\\' ? 2 : 1;
      return end + 1;
    }
    while (end < rest_.size() && (is_word_letter(rest_[end]) || (is_value && rest_[end] == '.')))
      ++end;
    return std::max<size_t>(end, 1);
  }

  std::string_view rest_;
  std::string_view next_;
  const char* last_end_ = nullptr;
};

class TextOutline : public Outline {
 public:
  explicit TextOutline(Tokens tokens) : in_(tokens) {
    format = "graph text";
    extension = ".txt";
    in_.take();  // The version.
    read_statements(true);
    for (size_t i = 0; i < nodes.size(); ++i) {
      for (const std::string& word : node_statements_[i].words) {
        const auto carrier = carriers_.find(word);
        if (carrier != carriers_.end() && !contains(nodes[i].results, carrier->second))
          nodes[i].reads.push_back(carrier->second);
      }
    }
  }

  Excerpt excerpt(const Selection& selection) const override {
    std::set<std::string> read(selection.outputs.begin(), selection.outputs.end());
    for (const size_t index : selection.nodes)
      read.insert(nodes[index].reads.begin(), nodes[index].reads.end());
    std::set<std::string> words;
    std::string text;
    const auto add = [&](const Statement& statement) {
      text += concat(statement.text, '\n');
      words.insert(statement.words.begin(), statement.words.end());
    };
    for (const auto& [name, type] : selection.fed)
      text += concat("input %", spelt(name), ": ", type.dtype, type.dims, '\n');
    for (const auto& [name, statement] : declarations_) {
      if (read.contains(name) && !selection.fed.contains(name)) add(statement);
    }
    for (const size_t index : selection.nodes) add(node_statements_[index]);
    std::string start = "graft 1\n";
    for (const auto& [name, statement] : symbols_) {
      if (!words.contains(name)) continue;
      start += concat(statement, '\n');
      if (measures_.contains(name)) text += concat(measures_.at(name), '\n');
    }
    for (const std::string& name : selection.outputs)
      text += concat("output ", spelt(name), " = %", spelt(name), '\n');
    return {start + text};
  }

 private:
  struct Statement {
    std::string text;
    std::set<std::string> words;  // The symbols that it mentions.
  };

  void read_statements(bool is_outermost) {
    while (!in_.peek().empty() && in_.peek() != "}") {
      const std::string_view first = in_.peek();
      if (first.starts_with('%')) {
        read_node(is_outermost);
      } else if (in_.accept("input") || in_.accept("const")) {
        read_declaration(first, is_outermost);
      } else if (in_.accept("symbol")) {
        read_symbol(first, is_outermost);
      } else if (in_.accept("measure")) {
        read_measure(first, is_outermost);
      } else if (in_.accept("require")) {
        skip_condition();
      } else if (in_.take() == "output") {
        const std::string name = in_.take_name();
        in_.take();
        const std::string value = in_.take_name();
        if (is_outermost) outputs.push_back({name, value, types_[value].type, types_[value].axes});
      }
    }
  }

  void read_declaration(std::string_view first, bool is_outermost) {
    if (is_outermost) words_.clear();
    Declared declared{in_.take_name()};
    declared.value = declared.name;
    in_.take();
    read_type(declared);
    if (first == "const") {
      count_weights(declared);
      in_.take();
      while (in_.accept(".")) continue;
      if (in_.accept("base64")) in_.take();
      if (in_.peek() == "[") skip_token();
    }
    if (!is_outermost) return;
    declarations_.emplace_back(declared.name, Statement{std::string(in_.since(first)), words_});
    types_[declared.name] = declared;
    if (first == "const") return constants.push_back(declared.name);
    for (const std::string& word : words_) {
      if (symbols_.contains(word)) carriers_.emplace(word, declared.name);
    }
    inputs.push_back(std::move(declared));
  }

  void count_weights(const Declared& constant) {
    uint64_t count = 1;
    for (const std::string& axis : constant.axes.value_or(Names())) count *= number_in(axis);
    weight_count += count;
    weight_bytes += count * byte_width(parse_dtype(constant.type).value_or(DType::u8));
  }

  void read_symbol(std::string_view first, bool is_outermost) {
    DeclaredDimension symbol{in_.take_name()};
    in_.take();
    symbol.min = number_in(in_.take());
    while (in_.accept(".")) continue;
    symbol.max = number_in(in_.take());
    if (!is_outermost) return;
    symbols_[symbol.name] = in_.since(first);
    dimensions.push_back(std::move(symbol));
  }

  void read_measure(std::string_view first, bool is_outermost) {
    const std::string name = in_.take_name();
    in_.take();
    const std::string value = in_.take_name();
    if (in_.accept("axis")) in_.take();
    if (!is_outermost) return;
    carriers_[name] = value;
    measures_[name] = in_.since(first);
    for (DeclaredDimension& one : dimensions)
      one.is_from_data = one.is_from_data || one.name == name;
  }

  void skip_condition() {
    const auto accept_signs = [&] {
      bool has_any = false;
      for (; in_.peek().size() == 1 && in_.peek().find_first_of("+-*/<=") == 0; has_any = true)
        in_.take();
      return has_any;
    };
    accept_signs();
    do {
      skip_token();
      if (in_.peek() == "(") skip_token();
    } while (accept_signs());
    if (in_.accept("else")) in_.take();
  }

  void read_node(bool is_outermost) {
    if (is_outermost) words_.clear();
    const std::string_view first = in_.peek();
    OutlineNode node{.results = read_names()};
    in_.take();
    node.op = in_.take_name();
    ++operators[node.op];
    in_.take();
    if (in_.peek() != ")") node.reads = node.operands = read_names();
    in_.take();
    if (in_.peek() == "{") skip_token();
    while (in_.accept("body")) {
      in_.take();
      read_statements(false);
      in_.take();
    }
    // Its types are left out, since an excerpt may have other sizes.
    Statement statement{std::string(in_.since(first)), words_};
    for (size_t i = 0; i < node.results.size() && in_.accept(i == 0 ? ":" : ","); ++i) {
      Declared type;
      read_type(type);
      if (is_outermost) types_[node.results[i]] = std::move(type);
    }
    const std::string_view notes = in_.peek();
    if (in_.accept("from")) node.sources = read_names();
    node.name = (node.sources.empty() ? node.results : node.sources).front();
    if (in_.accept("meta")) skip_token();
    if (in_.peek().data() != notes.data()) statement.text += concat(' ', in_.since(notes));
    if (!is_outermost) return;
    nodes.push_back(std::move(node));
    node_statements_.push_back(std::move(statement));
  }

  Names read_names() {
    Names names{in_.take_name()};
    while (in_.accept(",")) names.push_back(in_.take_name());
    return names;
  }

  void read_type(Declared& declared) {
    declared.type = in_.take();
    Names& axes = declared.axes.emplace();
    while (in_.take() != "]" && !in_.peek().empty()) {
      const std::string_view first = in_.peek();
      while (in_.peek() != "," && in_.peek() != "]" && !in_.peek().empty()) skip_token();
      if (in_.peek().data() == first.data()) continue;
      const bool is_one_name = in_.since(first) == first;
      axes.push_back(is_one_name ? Tokens(first).take_name() : std::string(in_.since(first)));
    }
  }

  // With all that is inside it, if it is a bracket.
  void skip_token() {
    int depth = 0;
    do {
      const char letter = in_.peek().empty() ? '\0' : in_.peek().front();
      if (letter == '\0') return;
      depth += letter == '(' || letter == '[' || letter == '{' ? 1 : 0;
      depth -= letter == ')' || letter == ']' || letter == '}' ? 1 : 0;
      if (std::string word = in_.take_name(); symbols_.contains(word))
        words_.insert(std::move(word));
    } while (depth > 0);
  }

  static int64_t number_in(std::string_view digits) {
    int64_t number = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
    return number;
  }

  Tokens in_;
  std::set<std::string> words_;  // Of the outermost statement so far.
  std::vector<std::pair<std::string, Statement>> declarations_;
  std::vector<Statement> node_statements_;
  std::map<std::string, Declared> types_;
  // By a symbol's name.
  std::map<std::string, std::string> symbols_;
  std::map<std::string, std::string> measures_;
  std::map<std::string, std::string> carriers_;  // The value that it is read off.
};

}  // namespace

std::unique_ptr<Outline> outline_of_text(std::string_view content) {
  Tokens tokens(content);
  if (!tokens.accept("graft")) return nullptr;
  return std::make_unique<TextOutline>(tokens);
}

}  // namespace graft::inspect
