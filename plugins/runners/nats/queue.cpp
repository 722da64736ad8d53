#include "queue.hpp"

#include <nats/nats.h>
#include <sys/utsname.h>

#include <algorithm>

namespace graft::nats {
namespace {

constexpr const char* kWorkers = "workers";
constexpr int64_t kMostChunkBytes = 512 << 10;
// The server adds headers to a message that is read back.
constexpr int64_t kHeaderRoom = 1024;
constexpr std::chrono::milliseconds kRequestTime(15'000);

using Message = std::unique_ptr<natsMsg, void (*)(natsMsg*)>;

int64_t nanoseconds(Seconds time) { return static_cast<int64_t>(time.count() * 1e9); }
int64_t milliseconds(Seconds time) { return nanoseconds(time) / 1'000'000; }

std::string_view bytes_of(const Message& message) {
  return {natsMsg_GetData(message.get()),
          static_cast<size_t>(natsMsg_GetDataLength(message.get()))};
}

// It becomes part of subjects and of streams' names.
std::string queue_name(const Context& context) {
  const auto is_barred = [](unsigned char letter) {
    return !std::isalnum(letter) && letter != '-' && letter != '_';
  };
  std::string name = context.get_string("nats.queue");
  if (std::ranges::any_of(name, is_barred))
    throw usage_error("'", name, "' is no valid queue: use letters, digits, '-' and '_'");
  if (!name.empty()) return name;

  const std::string triple = context.get_string("arch.triple");
  utsname system{};
  uname(&system);
  name = concat(context.get_string("target"), '-',
                triple.empty() ? system.machine : triple.substr(0, triple.find('-')));
  std::ranges::replace_if(name, is_barred, '_');
  return name;
}

}  // namespace

Queue::Queue(const Context& context)
    : name_(queue_name(context)),
      jobs_("GRAFT_JOBS_" + name_),
      data_("GRAFT_DATA_" + name_),
      connection_(context) {
  jsOptions options;
  jsOptions_Init(&options);
  options.Wait = kRequestTime.count();
  jsCtx* jet_stream = nullptr;
  check(natsConnection_JetStream(&jet_stream, connection_.get(), &options), "use JetStream");
  jet_stream_.reset(jet_stream, jsCtx_Destroy);
  add_stream(jobs_, concat("graft.jobs.", name_, ".*"), /*is_work=*/true);
  add_stream(data_, concat("graft.data.", name_, ".>"), /*is_work=*/false);
}

void Queue::add_stream(const std::string& stream, const std::string& subjects, bool is_work) const {
  jsStreamConfig config;
  jsStreamConfig_Init(&config);
  const char* subject = subjects.c_str();
  config.Name = stream.c_str();
  config.Subjects = &subject;
  config.SubjectsLen = 1;
  config.Retention = is_work ? js_WorkQueuePolicy : js_LimitsPolicy;
  config.MaxAge = nanoseconds(kRetention);
  config.AllowDirect = !is_work;
  jsErrCode reason = JSStreamCreateErr;  // Unless the server gives one.
  const auto add = [&] {
    return js_AddStream(nullptr, jet_stream_.get(), &config, nullptr, &reason);
  };
  natsStatus status = add();
  // The server also says so of the same stream, if another client makes it at the same moment.
  if (reason == JSStreamSubjectOverlapErr) status = add();
  // An administrator may have made it, with limits of their own.
  if (reason != JSStreamNameExistErr)
    check(status, concat("make the stream ", stream, ", which needs JetStream on the server"));
}

bool Queue::is_closed() const { return natsConnection_IsClosed(connection_.get()); }

void Queue::publish(const std::string& subject, std::string_view bytes) const {
  connection_.await(kRequestTime);
  check(js_Publish(nullptr, jet_stream_.get(), subject.c_str(), bytes.data(),
                   static_cast<int>(bytes.size()), nullptr, nullptr),
        concat("send to ", server()));
}

void Queue::purge(const std::string& stream, const std::string& subject) const {
  jsOptions options;
  jsOptions_Init(&options);
  options.Stream.Purge.Subject = subject.c_str();
  // What this fails to remove, the server does once it is old.
  if (connection_.is_up()) js_PurgeStream(jet_stream_.get(), stream.c_str(), &options, nullptr);
}

void Queue::put(const std::string& place, std::string_view bytes) const {
  const auto chunk = static_cast<size_t>(std::clamp(
      natsConnection_GetMaxPayload(connection_.get()) - kHeaderRoom, kHeaderRoom, kMostChunkBytes));
  for (size_t at = 0; at < bytes.size(); at += chunk) append(place, bytes.substr(at, chunk));
}

std::string Queue::get(const std::string& place, size_t length) const {
  std::string bytes;
  for (uint64_t position = 0; bytes.size() < length;) {
    const std::optional<std::string> chunk = read_next(place, position);
    if (!chunk) throw Error(GRAFT_DEVICE_ERROR, "the job's data is no longer on the server");
    bytes += *chunk;
  }
  return bytes;
}

void Queue::drop(const std::string& place) const {
  purge(data_, concat("graft.data.", name_, '.', place, ".>"));
}

void Queue::append(const std::string& place, std::string_view text) const {
  publish(concat("graft.data.", name_, '.', place), text);
}

std::optional<std::string> Queue::read_next(const std::string& place, uint64_t& position) const {
  const std::string subject = concat("graft.data.", name_, '.', place);
  jsDirectGetMsgOptions query;
  jsDirectGetMsgOptions_Init(&query);
  query.Sequence = position + 1;
  query.NextBySubject = subject.c_str();
  connection_.await(kRequestTime);
  natsMsg* found = nullptr;
  const natsStatus status =
      js_DirectGetMsg(&found, jet_stream_.get(), data_.c_str(), nullptr, &query);
  const Message message(found, natsMsg_Destroy);
  if (status == NATS_NOT_FOUND) return std::nullopt;
  check(status, concat("read from ", server()));
  connection_.vouch();
  position = natsMsg_GetSequence(found);
  return std::string(bytes_of(message));
}

void Queue::post_job(const std::string& run, std::string_view text) const {
  publish(concat("graft.jobs.", name_, '.', run), text);
}

void Queue::withdraw_jobs(const std::string& run) const {
  purge(jobs_, concat("graft.jobs.", name_, '.', run));
}

void Queue::subscribe(const std::string& subject) {
  natsSubscription* subscription = nullptr;
  check(natsConnection_SubscribeSync(&subscription, connection_.get(), subject.c_str()),
        concat("listen to ", server()));
  subscription_.reset(subscription, natsSubscription_Destroy);
}

bool Queue::has_heard_of_worker(Seconds patience) {
  if (!subscription_) subscribe("graft.presence." + name_);
  bool has_heard = false;
  natsMsg* message = nullptr;
  while (natsSubscription_NextMsg(&message, subscription_.get(),
                                  has_heard ? 0 : milliseconds(patience)) == NATS_OK) {
    natsMsg_Destroy(message);
    has_heard = true;
  }
  connection_.vouch();
  return has_heard;
}

void Queue::show_presence() const {
  natsConnection_PublishString(connection_.get(), ("graft.presence." + name_).c_str(), "");
}

Seconds Queue::join_workers(Seconds lease) {
  joined_at_ = connection_.reconnections();
  asked_at_.reset();
  connection_.await({});
  jsConsumerInfo* consumer = nullptr;
  const auto exists = [&] {
    return js_GetConsumerInfo(&consumer, jet_stream_.get(), jobs_.c_str(), kWorkers, nullptr,
                              nullptr) == NATS_OK;
  };
  if (!exists()) {
    jsConsumerConfig config;
    jsConsumerConfig_Init(&config);
    config.Durable = kWorkers;
    config.AckPolicy = js_AckExplicit;
    config.AckWait = nanoseconds(lease);
    const natsStatus status =
        js_AddConsumer(&consumer, jet_stream_.get(), jobs_.c_str(), &config, nullptr, nullptr);
    // Another worker may have been quicker.
    if (status != NATS_OK && !exists()) check(status, concat("join the queue ", name_));
  }
  lease = std::chrono::nanoseconds(consumer->Config->AckWait);
  jsConsumerInfo_Destroy(consumer);

  natsInbox* inbox = nullptr;
  check(natsInbox_Create(&inbox), "make an inbox");
  inbox_ = inbox;
  natsInbox_Destroy(inbox);
  subscribe(inbox_);
  return lease;
}

// Whatever has reached the inbox since a reconnection may be from a server that was never checked.
void Queue::check_still_joined() const {
  connection_.await({});
  if (connection_.reconnections() != joined_at_)
    throw Error(GRAFT_DEVICE_ERROR, concat("the connection to ", server(), " was lost"));
}

// The library's own fetch can leave requests open, and so take a second job. Here each request is
// answered before the next: with a job, or with an empty message once it has expired. It outlasts
// many calls, since a server loses a redelivery that meets a request just as that expires.
std::optional<Lease> Queue::take_job(Seconds patience) {
  constexpr Seconds kRequestLife(10.3);  // No small multiple of a round lease.
  constexpr Seconds kAnswerTime(3);
  if (!asked_at_) {
    check_still_joined();
    const std::string subject = concat("$JS.API.CONSUMER.MSG.NEXT.", jobs_, '.', kWorkers);
    const std::string request = concat(R"({"batch":1,"expires":)", nanoseconds(kRequestLife), '}');
    check(natsConnection_PublishRequestString(connection_.get(), subject.c_str(), inbox_.c_str(),
                                              request.c_str()),
          "ask for a job");
    asked_at_ = std::chrono::steady_clock::now();
  }
  natsMsg* answer = nullptr;
  const natsStatus status =
      natsSubscription_NextMsg(&answer, subscription_.get(), milliseconds(patience));
  if (status == NATS_TIMEOUT &&
      std::chrono::steady_clock::now() < *asked_at_ + kRequestLife + kAnswerTime) {
    check_still_joined();
    return std::nullopt;
  }
  asked_at_.reset();
  check(status, "get a job");
  const Message message(answer, natsMsg_Destroy);
  check_still_joined();
  if (bytes_of(message).empty()) return std::nullopt;
  jsMsgMetaData* facts = nullptr;
  check(natsMsg_GetMetaData(&facts, answer), "read a job");
  const uint64_t deliveries = facts->NumDelivered;
  jsMsgMetaData_Destroy(facts);
  return Lease{std::string(bytes_of(message)), deliveries, natsMsg_GetReply(answer)};
}

// If it is lost, the job is measured again, and its tuner counts only the first report.
void Queue::acknowledge(const Lease& lease, const char* verb) const {
  natsConnection_PublishString(connection_.get(), lease.receipt.c_str(), verb);
}

}  // namespace graft::nats
