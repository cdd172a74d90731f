#include "predictor/product_cuts.hpp"

#include "tests/unit/catch.hpp"

namespace deft::predictor {
namespace {

using namespace std::chrono_literals;

constexpr int h100_multiprocessors = 132;

std::chrono::nanoseconds piece_beside(const Traffic& traffic, const Spacing& spacing = {}) {
    Traffic slow;
    slow.latency = 1s;
    const std::vector<Rival> rivals{{75, traffic}, {75, slow}};
    return piece_time_for(spacing, rivals);
}

/// Counted piece by piece.
std::int64_t waves_in_pieces(const OutputShape& shape, const Cut& cut) {
    std::int64_t waves = 0;
    for (std::int64_t first = 0; first < cut.length; first += cut.size) {
        const auto along = [&](Axis axis, std::int64_t whole) {
            return cut.axis == axis ? std::min(cut.size, cut.length - first) : whole;
        };
        const std::int64_t tiles = (along(Axis::rows, shape.rows) + 255) / 256 * 2 *
                                   ((along(Axis::columns, shape.columns) + 255) / 256) *
                                   along(Axis::batches, shape.batches);
        waves += (tiles + h100_multiprocessors - 1) / h100_multiprocessors;
    }
    return waves;
}

}  // namespace

TEST_CASE("Products are cut only for a rival whose requests would gain") {
    Traffic serving;
    serving.latency = 1ms;
    CHECK(piece_time_for({}, {}) == 0ns);
    CHECK(piece_beside(serving) == shortest_piece);
    CHECK(piece_beside(serving, {0, 10us}) == shortest_piece);
    CHECK(piece_beside(serving, {0, 1200us}) == 1ms);
    CHECK(piece_beside(serving, {1, 0ns}) == shortest_piece);
    CHECK(piece_beside(serving, {8, 0ns}) == 0ns);
    serving.deadline = 12ms;
    CHECK(piece_beside(serving) == 8ms);
    serving.deadline = 1ms;
    CHECK(piece_beside(serving) == shortest_piece);
    serving.deadline.reset();
    serving.latency = 100ms;
    CHECK(piece_beside(serving) == 4ms);
}

TEST_CASE("A product is cut into whole waves of about the time asked for") {
    const OutputShape square{8192, 8192};  // 16 waves.
    CHECK(cuts_for(square, h100_multiprocessors, 1400us, 250us).front() == Cut{Axis::columns, 1536, 8192});
    CHECK(cuts_for(square, h100_multiprocessors, 1400us, 500us).front() == Cut{Axis::columns, 3072, 8192});
    CHECK(cuts_for({200, 200, 660}, h100_multiprocessors, 1ms, 250us).front() ==
          Cut{Axis::batches, 198, 660});
    CHECK(cuts_for(square, h100_multiprocessors, 1s, 250us).front().pieces() == 16);
}

TEST_CASE("The waves are those of the tile that the kernel's name gives") {
    const Tile tall = tile_of("nvjet_sm90_hsh_320x128_64x3_1x2_h_bz_coopb_nnt", 2);
    CHECK(tall == Tile{320, 256, 2});
    CHECK(tile_of("nvjet_sm90_tst_128x256_64x4_2x1_v_bz_coopa_ntn", 2) == Tile{256, 256, 2});
    CHECK(tile_of("sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x256x32", 0) == Tile{128, 256, 1});
    for (const char* name :
         {"", "gemm", "ampere_sgemm_128x64_nn", "gemm_256x", "gemm_0x256", "gemm_250x250"}) {
        CHECK(tile_of(name, 0) == Tile{});
    }
    // 26 by 5 of them fill two waves.
    CHECK(cuts_for({8192, 8192}, h100_multiprocessors, 1430us, 250us, tall).front() ==
          Cut{Axis::columns, 1280, 8192});
}

TEST_CASE("A product that is short, or a single wave, is not cut") {
    CHECK(cuts_for({8192, 8192}, h100_multiprocessors, 260us, 250us).empty());
    CHECK(cuts_for({2048, 2048}, h100_multiprocessors, 10ms, 250us).empty());
    CHECK(cuts_for({8192, 8192}, 0, 10ms, 250us).empty());
    CHECK(cuts_for({8192, 8192}, h100_multiprocessors, 10ms, 0us).empty());
}

TEST_CASE("No cut adds more than five percent of waves") {
    int cuts = 0;
    int wasteful = 0;
    for (std::int64_t rows = 1000; rows < 30'000; rows += 1777) {
        for (std::int64_t columns = 1024; columns < 30'000; columns += 2048) {
            const OutputShape shape{rows, columns, 1 + rows % 3};
            const std::int64_t whole = waves_in_pieces(shape, {Axis::rows, rows, rows});
            for (const Cut& cut : cuts_for(shape, h100_multiprocessors, 2ms, 250us)) {
                ++cuts;
                wasteful += waves_in_pieces(shape, cut) * 100 > whole * 105 || cut.pieces() < 2 ? 1 : 0;
            }
        }
    }
    CHECK(cuts > 500);
    CHECK(wasteful == 0);
}

}  // namespace deft::predictor
