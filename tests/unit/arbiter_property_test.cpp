// Seeded members that keep their books as the library does, on a GPU that is shared evenly among open gates.
#include <algorithm>
#include <random>
#include <vector>

#include "policy/shares.hpp"
#include "tests/unit/catch.hpp"

namespace deft::policy {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr nanoseconds tick = 500us;

struct Player {
    Contender published;
    Stake stake;
    double min_share = 0;
    nanoseconds deadline{0};
    nanoseconds request = 1h;  ///< Of GPU time.
    nanoseconds pause{0};

    WorkHistory history{};
    MinimumShare minimum{0, {}};
    DeadlineBudget budget{};
    nanoseconds left{0};
    nanoseconds uncharged{0};
    nanoseconds held{0};
    nanoseconds work{0};
    nanoseconds served_at{0};
    nanoseconds longest_wait{0};
    nanoseconds slowest_request{0};
};

class Game {
public:
    Player& add(int priority) {
        players.reserve(32);
        Player& player = players.emplace_back();
        player.published.id = static_cast<std::uint32_t>(players.size());
        player.published.priority = priority;
        player.stake.account = players.size();
        return player;
    }

    void play(nanoseconds length) {
        for (Player& player : players) {
            player.published.has_min_share = player.min_share > 0;
            player.published.has_deadline = player.deadline > 0ns;
            player.history.deadline = player.deadline;
            player.minimum = {player.min_share, {}};
        }
        for (; now_ < length; now_ += tick) {
            step();
        }
    }

    [[nodiscard]] double share_of(const Player& player) const {
        return std::chrono::duration<double>(player.work) / now_;
    }

    std::vector<Player> players;
    int wasted_ticks = 0;

private:
    [[nodiscard]] nanoseconds least_served(const Player& own) const {
        nanoseconds least = never;
        for (const Player& other : players) {
            if (&other != &own && other.published.has_work &&
                other.published.priority == own.published.priority) {
                least = std::min(least, other.published.virtual_time);
            }
        }
        return least;
    }

    [[nodiscard]] std::vector<Stake> busy_equals(const Player& own) const {
        std::vector<Stake> stakes;
        for (const Player& other : players) {
            if (&other == &own ||
                (other.published.has_work && other.published.priority == own.published.priority)) {
                stakes.push_back(other.stake);
            }
        }
        return stakes;
    }

    void step() {
        Arbiter arbiter(now_);
        double largest_share = 0;
        for (Player& player : players) {
            Contender& own = player.published;
            if (!own.has_work && now_ >= player.history.finished_at + player.pause) {
                player.left = player.request;
                player.history.burst_start = now_;
                player.history.finished_at = never;
                own.has_work = true;
                own.virtual_time = on_arrival(own.virtual_time, least_served(player), 0ns);
            }
            own.demand = demand_at(player.history, now_);
            arbiter.add(own);
            largest_share = std::max(largest_share, player.min_share);
        }
        std::vector<Verdict> verdicts;
        int with_work = 0;
        int running = 0;
        for (const Player& player : players) {
            verdicts.push_back(arbiter.verdict(player.published));
            with_work += player.published.has_work ? 1 : 0;
            running += player.published.has_work && verdicts.back().wait == Wait::none ? 1 : 0;
        }
        wasted_ticks += with_work > 0 && running == 0 ? 1 : 0;
        for (std::size_t index = 0; index < players.size(); ++index) {
            run(players[index], verdicts[index], running, largest_share);
        }
    }

    void run(Player& player, const Verdict& verdict, int running, double largest_share) const {
        Contender& own = player.published;
        const bool runs = own.has_work && verdict.wait == Wait::none;
        const bool held = own.has_work && verdict.wait == Wait::for_priority;
        player.minimum.update({now_, player.held, player.work}, verdict, largest_share);
        own.owed_since = player.minimum.owed_since();
        own.rest_until = player.minimum.rest_until();

        const nanoseconds used = runs ? tick / running : 0ns;
        player.held += held ? tick : 0ns;
        player.work += used;
        player.left -= used;
        player.uncharged += used;
        player.served_at = runs || !own.has_work ? now_ : player.served_at;
        player.longest_wait = std::max(player.longest_wait, now_ - player.served_at);
        if (own.has_work && player.left <= 0ns) {
            own.has_work = false;
            player.history.finished_at = now_;
            player.slowest_request =
                std::max(player.slowest_request, now_ + tick - player.history.burst_start);
        }

        std::vector<Stake> stakes = busy_equals(player);
        const Share share = share_among(stakes, player.stake);
        const nanoseconds length = verdict.by_shares ? share_slice : slice;
        if (player.uncharged >= length || !own.has_work) {
            own.virtual_time += std::chrono::duration_cast<nanoseconds>(player.uncharged / share.weight);
            player.uncharged = 0ns;
        }
        own.virtual_time =
            std::min(own.virtual_time, furthest_ahead(least_served(player), share.weight, length));
        player.budget.update(held ? 0ns : tick, used, share.fraction, player.deadline);
        own.over_share = own.has_deadline && player.budget.over_share();
    }

    nanoseconds now_{0};
};

struct Seeded : Game {  // NOLINT(*-random-generator-seed): each test sets the seed.
    int between(int least, int most) { return std::uniform_int_distribution(least, most)(random); }

    std::mt19937 random;
};

TEST_CASE_METHOD(Seeded, "In any mix of members the GPU never idles beside work, and nobody starves") {
    random.seed(GENERATE(range(1U, 16U)));
    const int count = between(2, 9);
    for (int index = 0; index < count; ++index) {
        Player& player = add(25 * between(1, 3));
        player.min_share = 0.01 * between(1, 5);
        player.deadline = between(0, 2) == 0 ? 1ms * between(1, 2000) : 0ms;
        player.request = between(0, 2) == 0 ? 3'600'000ms : 1ms * between(1, 40);
        player.pause = 1ms * between(0, 30);
        player.published.wants_shares = between(0, 5) == 0;
        player.published.spans_gpus = between(0, 3) == 0;
    }
    play(6s);
    CHECK(wasted_ticks == 0);
    for (const Player& player : players) {
        // Its patience, and then a slice of at most 2 ms at 1% for each of the others.
        CHECK(player.longest_wait < MinimumShare::patience + count * 200ms);
    }
}

TEST_CASE_METHOD(Seeded, "Accounts converge on their weights, whatever their number of members") {
    random.seed(GENERATE(range(1U, 11U)));
    const std::array weights{between(1, 9), between(1, 9), between(1, 9)};
    for (std::size_t account = 0; account < weights.size(); ++account) {
        for (int members = between(1, 4); members > 0; --members) {
            Player& player = add(50);
            player.published.wants_shares = true;
            player.stake = {account, static_cast<double>(weights.at(account)),
                            static_cast<double>(between(1, 3))};
            player.published.virtual_time = 1s * between(0, 100);
        }
    }
    play(10s);  // Each begins as far ahead as it may be.
    std::array<double, weights.size()> shares{};
    for (const Player& player : players) {
        shares.at(player.stake.account) += share_of(player);
    }
    for (std::size_t account = 0; account < weights.size(); ++account) {
        const double due = weights.at(account) / static_cast<double>(weights[0] + weights[1] + weights[2]);
        CHECK(shares.at(account) == Approx(due).margin(0.03));
    }
}

TEST_CASE_METHOD(Seeded, "No deadline buys a busy member more than its share") {
    random.seed(GENERATE(range(1U, 11U)));
    const int count = between(2, 4);
    for (int index = 0; index < count; ++index) {
        Player& player = add(50);
        player.deadline = index == 0 || between(0, 1) == 0 ? 1ms * between(5, 10'000) : 0ms;
        player.request = 1ms * between(2, 50);
    }
    play(8s);
    for (const Player& player : players) {
        CHECK(share_of(player) < 1.0 / count + 0.03);  // It may be ahead by 0.15 s.
    }
}

TEST_CASE_METHOD(Game, "A member within its share meets its deadline beside busy equals") {
    Player& camera = add(50);
    camera.request = 8ms;
    camera.pause = 25ms;
    camera.deadline = 15ms;
    add(50);
    add(50);
    play(3s);
    CHECK(camera.slowest_request == 8ms);
    CHECK(share_of(players[1]) == Approx((1 - share_of(camera)) / 2));
}

TEST_CASE_METHOD(Game, "Held members together get the largest minimum share that they ask for") {
    const double share = GENERATE(0.01, 0.1, 0.3);
    add(75);
    add(25).min_share = share;
    add(20).min_share = share / 2;
    add(20);
    play(10s);
    CHECK(share_of(players[1]) + share_of(players[2]) == Approx(share).epsilon(0.15));
    CHECK((players[2].work > 0ns && players[3].work == 0ns));
}

TEST_CASE("A limit holds whatever the length of the steps, and saves up only a little") {
    const double limit = GENERATE(0.01, 0.1, 0.3, 0.7);
    const nanoseconds step = GENERATE(300us, 2000us, 40'000us);
    nanoseconds now = 1h;
    nanoseconds paid_until{0};
    nanoseconds work{0};
    for (; now < 1h + 100s; now = std::max(now, paid_until)) {
        now += step;
        work += step;
        paid_until = pay(paid_until, step, limit, now);
    }
    CHECK(std::chrono::duration<double>(work) / (now - 1h) == Approx(limit).margin(0.001));
    CHECK(pay(paid_until, limit_savings, limit, now + 1h) <= now + 1h);
    CHECK(pay(paid_until, 10 * limit_savings, limit, now + 1h) > now + 1h);
    CHECK(is_plausible_payment(pay(paid_until, 100h, limit, now), now));
}

TEST_CASE("A slice is paid for by the clock, and other time by the meter, up to the clock") {
    const auto [in_slice, factor, total] =
        GENERATE(std::tuple(true, 0.01, 100ms), std::tuple(true, 5.0, 100ms), std::tuple(false, 0.3, 30ms),
                 std::tuple(false, 5.0, 100ms));
    Spending spending;
    for (nanoseconds now = 0ms; now <= 100ms; now += 1ms) {
        const auto metered = std::chrono::duration_cast<nanoseconds>(now * factor);
        spending.update({now, now, metered, true, in_slice});
    }
    CHECK(std::chrono::abs(spending.total() - total) < 1ms);
}

TEST_CASE("Kernels that span two looks are paid for in full") {
    const nanoseconds kernel = GENERATE(300us, 700us, 1300us);
    Spending spending;
    for (nanoseconds now = 0ms; now <= 1s; now += 2ms) {
        spending.update({now, now, now / kernel * kernel, true});
    }
    CHECK(spending.total() > 1s - 2 * kernel);
    CHECK(spending.total() <= 1s);
}

TEST_CASE("A member has as many turns in a row as it outweighs the others") {
    const Stake heavy{1, 9, 1};
    const Stake light{2, 1, 1};
    std::vector busy{heavy, light};
    CHECK(share_among(busy, heavy).turns == Approx(9));
    CHECK(share_among(busy, light).turns == 1);
    busy.push_back(light);
    CHECK(share_among(busy, heavy).turns == Approx(18));
    busy = {heavy, {2, 1e-30, 1}};
    CHECK(share_among(busy, heavy).turns == Approx(1000));
    const Stake inexact{1, 3, 0.7};  // Its weight comes out just below that of its account.
    busy = {inexact};
    CHECK(share_among(busy, inexact).turns == 1);
}

TEST_CASE("A crowd's member does not pay for the wait between its slices, however dear its kernels look") {
    const bool looks_while_it_waits = GENERATE(false, true);
    const bool moves_before_closing = GENERATE(false, true);
    constexpr nanoseconds wrong_cost = 20ms;
    Spending spending;
    for (int round = 0; round < 10; ++round) {
        const nanoseconds now = round * 10ms;
        const nanoseconds ran = round * slice;
        const nanoseconds metered = 2 * round * wrong_cost;
        spending.update({now, ran, metered, true, true});
        spending.update(
            {now + slice, ran + slice, metered + (moves_before_closing ? wrong_cost : 0ns), true, true});
        spending.update({now + slice, ran + slice, metered + wrong_cost});
        if (looks_while_it_waits) {  // Its last kernel has ended behind the closed gate.
            spending.update({now + 9ms, ran + slice, metered + 2 * wrong_cost});
        }
    }
    CHECK(spending.total() == 10 * slice);
}

TEST_CASE("A crowd's member does not pay later for the wait before its slice") {
    Spending spending;
    spending.update({0ms, 0ms, 0ms, true, true});
    spending.update({2ms, 2ms, 0ms});
    spending.update({22ms, 2ms, 20ms, true});
    spending.update({23ms, 3ms, 40ms, true});
    CHECK(spending.total() == 3ms);
}

TEST_CASE("A very long kernel under a limit is paid for in full, also if its end is seen as the gate opens") {
    Spending spending;
    for (nanoseconds now = 0ms; now < 500ms; now += 1ms) {
        spending.update(
            {now, std::min<nanoseconds>(now, 10ms), 0ns, now < 10ms, false, true, false, now >= 10ms});
    }
    spending.update({500ms, 10ms, 500ms, true});
    CHECK(spending.total() == 500ms);
}

TEST_CASE("A long kernel is paid for until it ends, also behind a closed gate, and only once") {
    const auto [length, seen_running] = GENERATE(std::pair(40ms, true), std::pair(500ms, false));
    Spending spending;
    for (nanoseconds now = 0ms; now < length; now += 1ms) {
        spending.update({now, std::min<nanoseconds>(now, 10ms), 0ns, now < 10ms, false, true, false, true});
    }
    CHECK(spending.runs_on() == seen_running);
    for (const nanoseconds now : {length, length + 1s}) {
        spending.update({now, 10ms, length, false, false, true, false, true});
        CHECK(spending.total() == length);
    }
}

/// What a member pays for a silence that follows kernels of the length `usual`. The gate is open for 10 ms,
/// closed until 60 ms, and open for 10 ms more. Nothing finishes until `end`, when the meter shows `metered`.
/// If this happens several `times`, it is the price of the last.
nanoseconds spent_on_silence(nanoseconds end, nanoseconds metered, nanoseconds usual = 200us, int times = 1) {
    Spending spending;
    Progress at{.open = true, .long_work = true, .watched = true};
    for (int kernel = 0; kernel < 50; ++kernel) {
        at.now = at.ran = at.finished = kernel * usual;
        spending.update(at);
    }
    nanoseconds before{0};
    for (int repeat = 0; repeat < times; ++repeat) {
        before = spending.total();
        for (nanoseconds time = 1ms; time <= end; time += 1ms) {
            at.now += 1ms;
            at.ran += at.open ? 1ms : 0ms;
            at.open = time < 10ms || (time >= 60ms && time < 70ms);
            at.finished += time == end ? metered : 0ns;
            spending.update(at);
        }
    }
    return spending.total() - before;
}

TEST_CASE("A GPU that never got through the open gate costs its member little of the wait that follows") {
    CHECK(spent_on_silence(60ms, 200us) == 10ms + Spending::least_advance);
    CHECK(spent_on_silence(61ms, 200us) == 11ms + Spending::least_advance);
    CHECK(spent_on_silence(71ms, 200us) == 21ms + Spending::least_advance);
    CHECK(spent_on_silence(61ms, 200us, 200us, 2) < 45ms);
}

TEST_CASE(
    "A long kernel is paid for in full if its end behind a closed gate, or the meter, shows that it ran") {
    constexpr nanoseconds wrong_cost = 50us;
    CHECK(spent_on_silence(40ms, wrong_cost) == 40ms);
    CHECK(spent_on_silence(90ms, wrong_cost) == 90ms);
    CHECK(spent_on_silence(60ms, 60ms) == 60ms);
    CHECK(spent_on_silence(65ms, 65ms) == 65ms);
}

TEST_CASE(
    "A member whose kernels are long pays for one in full, whenever it ends and whatever the meter shows") {
    const nanoseconds end = GENERATE(40ms, 60ms, 65ms, 71ms);
    CHECK(spent_on_silence(end, 50us, 40ms) == end);
}

}  // namespace
}  // namespace deft::policy
