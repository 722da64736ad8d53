// libgraft for C++. embed.h states what each function does; failures are thrown as graft::Error.
//
//   graft::embed::Session session;
//   graft::embed::Model model = session.open("resnet18.onnx").compile();
//   model.run(inputs, outputs);
#pragma once

#include "graft/embed/model.hpp"
#include "graft/embed/pass_context.hpp"
#include "graft/embed/session.hpp"
#include "graft/embed/source.hpp"
#include "graft/embed/state.hpp"
#include "graft/embed/tune.hpp"
