// What classifiers and regressors do with their scores, [samples, classes or targets].
#pragma once

#include "samples.hpp"

namespace graft::ml {

// By the name that the attribute `post_transform` has for it.
Term transformed(Term scores, std::string_view transform);

// From one score for the second of two classes to a score for each. A margin is mirrored at 0, and
// a probability at a half.
Term for_both_classes(Term score, std::string_view transform, bool is_probability);

// From the attribute `classlabels_strings`, or else from the one that is named.
Dims read_labels(const Operands& node, std::string_view name_for_integers);

// A vector with the label of each sample. `classes` is [samples, 1].
Term labels_of(Term classes, const Dims& labels);

}  // namespace graft::ml
