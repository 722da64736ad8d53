// How the rounds in the whole model tell a faster candidate from a lucky one.
#include "tuning/standings.hpp"

#include <gmock/gmock.h>

namespace graft::host {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Optional;

const Configuration kIncumbent{0, 0};
const Configuration kNeighbour{0, 1};
const Configuration kStranger{2, 2};

TEST(Standings, OneLuckyRoundDoesNotMakeALeader) {
  Standings standings(kIncumbent, kIncumbent);
  EXPECT_FALSE(standings.add_round({{kStranger, 0.9}}));
  EXPECT_FALSE(standings.add_round({{kStranger, 1.1}}));
  EXPECT_EQ(standings.leader(), kIncumbent);
}

TEST(Standings, TwoClearWinsDo) {
  Standings standings(kIncumbent, kIncumbent);
  EXPECT_FALSE(standings.add_round({{kStranger, 0.8}, {kNeighbour, 0.9}}));
  EXPECT_TRUE(standings.add_round({{kStranger, 0.8}, {kNeighbour, 0.9}}));
  EXPECT_EQ(standings.leader(), kStranger);
  EXPECT_THAT(standings.share_of(kIncumbent), Optional(DoubleNear(1.25, 1e-6)));
  EXPECT_EQ(standings.share_of({7, 7}), std::nullopt);
}

TEST(Standings, CandidatesThatNeverMetAreComparedByWayOfOthers) {
  Standings standings(kIncumbent, kIncumbent);
  standings.add_round({{kNeighbour, 0.5}});
  standings.add_round({{kNeighbour, 0.5}});
  standings.add_round({{kStranger, 0.5}});
  standings.add_round({{kStranger, 0.5}});
  EXPECT_EQ(standings.leader(), kStranger);
  EXPECT_THAT(standings.share_of(kIncumbent), Optional(DoubleNear(4, 0.01)));
}

TEST(Standings, ChallengersAreThoseWithAChance) {
  Standings standings(kIncumbent, kIncumbent);
  const Configuration fast{3, 3};
  // Alone, the leader's neighbours may be further behind than others.
  const Times alone{{kIncumbent, 1.1}, {fast, 1}, {kNeighbour, 1.4}, {kStranger, 1.4}};
  EXPECT_THAT(standings.challengers(alone, 4), ElementsAre(fast, kNeighbour));
  EXPECT_THAT(standings.challengers(alone, 1), ElementsAre(fast));
  standings.add_round({{fast, 1.2}, {kNeighbour, 1.01}});
  EXPECT_THAT(standings.challengers(alone, 4), ElementsAre(kNeighbour));
}

TEST(Standings, ATieEndsWithTheLeaderInPlace) {
  Standings standings(kIncumbent, kIncumbent);
  const Times alone{{kIncumbent, 1}, {kStranger, 1}};
  for (int round = 0; round < 6; ++round) {
    EXPECT_THAT(standings.challengers(alone, 4), ElementsAre(kStranger));
    standings.add_round({{kStranger, 0.997}});
  }
  EXPECT_THAT(standings.challengers(alone, 4), IsEmpty());
  EXPECT_EQ(standings.leader(), kIncumbent);
}

}  // namespace
}  // namespace graft::host
