// Turns a group's elementwise nodes into an epilogue.
#pragma once

#include "kernelgen/fusion/epilogue.hpp"
#include "kernelgen/fusion/grouping.hpp"
#include "kernelgen/plan/storage.hpp"

namespace graft::kernelgen {

// Allocates the group's result in `layout`, which ends in the axis of the leader's vectors. If
// `epilogue` has terms already, its last one is the leader's result.
Epilogue build_epilogue(Plan& plan, Storage& storage, const Group& group, const Axes& layout,
                        Epilogue epilogue = {});
// The same for a given output, which the storage does not get to know.
Epilogue build_epilogue(Plan& plan, Storage& storage, const Group& group, const Axes& layout,
                        const Tensor& output, Epilogue epilogue = {});

// For a map: the layout of its table or its first whole operand, which is then read in order.
Axes layout_of_operands(Plan& plan, Storage& storage, const Group& group);

}  // namespace graft::kernelgen
