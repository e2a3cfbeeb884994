// Written by tools/make_tables.py; edit that instead.
// clang-format off
#pragma once
#include "math/power/double_double.cuh"
#include "math/power/polynomial.cuh"

template <class F>
struct Constants;

// Separate arrays: 32 words, one to a bank, cannot conflict.
template <class F>
struct alignas(16) PairTable {
  static constexpr int logs = 1 << Constants<F>::log_bits, exps = 1 << Constants<F>::exp_bits;
  uint32 reciprocal[logs];  // the top word of c
  F log_high[logs], log_low[logs];  // -ln c
  F exp_high[exps], exp_low[exps];  // 2^(j / exps)
};

struct alignas(16) WideTable {
  // Whole doubles, so that both parts of the logarithm share one address calculation.
  double reciprocal[32], log2[32];
  double exp2[32];
};

template <>
struct Constants<float> {
static constexpr int log_bits = 5, exp_bits = 5;
static constexpr float ln2_high = 0x1.62e4p-1f;
static constexpr float ln2_low = 0x1.7f7d1cp-20f;
static constexpr float steps_per_unit = 0x1.715476p+5f;
static constexpr float step_high = 0x1.63p-6f;
static constexpr float step_low = -0x1.bd0106p-18f;
// (ln(1 + x) - x + x^2/2) / x^3 for |x| <= 0.0198
static INLINE float log_tail(float x) {
  return polynomial(x,
    0x1.555556p-2f, -0x1p-2f, 0x1.99b6e6p-3f,
    -0x1.556ef8p-3f);
}
// (exp(x) - 1 - x) / x^2
static INLINE float exp_tail(float x) {
  return polynomial(x,
    0x1.000052p-1f, 0x1.555596p-3f);
}
};

__device__ const PairTable<float> float_table = {
  {
    0x3fb60000, 0x3fb20000, 0x3fae0000, 0x3faa0000, 0x3fa80000, 0x3fa40000, 0x3fa00000, 0x3f9e0000,
    0x3f9a0000, 0x3f980000, 0x3f940000, 0x3f920000, 0x3f900000, 0x3f8e0000, 0x3f8a0000, 0x3f880000,
    0x3f860000, 0x3f840000, 0x3f820000, 0x3f800000, 0x3f780000, 0x3f700000, 0x3f6a0000, 0x3f640000,
    0x3f5c0000, 0x3f580000, 0x3f520000, 0x3f4c0000, 0x3f480000, 0x3f440000, 0x3f3e0000, 0x3f3a0000},
  {
    -0x1.686cp-2f, -0x1.51aap-2f, -0x1.3a64p-2f,
    -0x1.2294p-2f, -0x1.1676p-2f, -0x1.fb9p-3f,
    -0x1.c9p-3f, -0x1.af3cp-3f, -0x1.7ab8p-3f,
    -0x1.5ff4p-3f, -0x1.2954p-3f, -0x1.0d78p-3f,
    -0x1.e27p-4f, -0x1.a928p-4f, -0x1.342p-4f,
    -0x1.f0ap-5f, -0x1.774p-5f, -0x1.f82p-6f,
    -0x1.fcp-7f, 0x0p+0f, 0x1.041p-5f,
    0x1.0858p-4f, 0x1.701p-4f, 0x1.da7p-4f,
    0x1.366p-3f, 0x1.5bf4p-3f, 0x1.95a4p-3f,
    0x1.d104p-3f, 0x1.f99p-3f, 0x1.1178p-2f,
    0x1.315p-2f, 0x1.4718p-2f},
  {
    -0x1.03d362p-19f, -0x1.b0e5cp-19f, -0x1.8aad28p-19f,
    -0x1.fbcf7ap-22f, 0x1.aa2a2cp-21f, -0x1.86d5e4p-19f,
    0x1.070cacp-20f, -0x1.29d018p-20f, -0x1.20421cp-20f,
    0x1.f1eb0ep-20f, -0x1.2f82p-19f, 0x1.832f72p-23f,
    -0x1.db8abcp-22f, 0x1.2c5b52p-20f, 0x1.434f22p-19f,
    -0x1.86008cp-20f, -0x1.63d8ccp-19f, -0x1.361cfp-19f,
    -0x1.5161f8p-20f, 0x0p+0f, 0x1.76279ep-19f,
    0x1.8b59e4p-20f, -0x1.67a8aap-19f, 0x1.3b1c22p-19f,
    -0x1.a7f538p-22f, 0x1.ad50f6p-25f, 0x1.adcf7p-19f,
    -0x1.01b354p-20f, 0x1.c6cb3cp-19f, 0x1.d044fcp-19f,
    -0x1.c3c594p-19f, 0x1.b84e38p-19f},
  {
    0x1p+0f, 0x1.059b0ep+0f, 0x1.0b5586p+0f,
    0x1.11301ep+0f, 0x1.172b84p+0f, 0x1.1d4874p+0f,
    0x1.2387a6p+0f, 0x1.29e9ep+0f, 0x1.306fep+0f,
    0x1.371a74p+0f, 0x1.3dea64p+0f, 0x1.44e086p+0f,
    0x1.4bfdaep+0f, 0x1.5342b6p+0f, 0x1.5ab07ep+0f,
    0x1.6247ecp+0f, 0x1.6a09e6p+0f, 0x1.71f75ep+0f,
    0x1.7a1148p+0f, 0x1.82589ap+0f, 0x1.8ace54p+0f,
    0x1.93737cp+0f, 0x1.9c4918p+0f, 0x1.a5503cp+0f,
    0x1.ae89fap+0f, 0x1.b7f77p+0f, 0x1.c199bep+0f,
    0x1.cb720ep+0f, 0x1.d5818ep+0f, 0x1.dfc974p+0f,
    0x1.ea4afap+0f, 0x1.f50766p+0f},
  {
    0x0p+0f, -0x1.9d4f52p-25f, 0x1.9f3122p-25f,
    -0x1.fdb496p-25f, -0x1.c15742p-27f, -0x1.d2e8cap-25f,
    0x1.ceac48p-25f, -0x1.5c0424p-25f, 0x1.4636e2p-25f,
    -0x1.18aac6p-25f, 0x1.824684p-25f, 0x1.8624b4p-30f,
    -0x1.593abcp-25f, -0x1.2c561p-25f, -0x1.5bd5ecp-27f,
    -0x1.f8b55p-25f, 0x1.9fcef4p-26f, 0x1.1d8beep-25f,
    -0x1.829fdp-25f, -0x1.accc7cp-26f, 0x1.15506ep-27f,
    -0x1.e64744p-25f, 0x1.51f848p-27f, -0x1.b83b54p-25f,
    -0x1.a94b14p-26f, -0x1.a09438p-25f, -0x1.3d56b2p-27f,
    -0x1.8837ccp-27f, -0x1.822dbcp-27f, -0x1.908c94p-25f,
    0x1.52486cp-27f, -0x1.246ebp-26f},
};

template <>
struct Constants<double> {
static constexpr int log_bits = 7, exp_bits = 6;
static constexpr double ln2_high = 0x1.62e42fefa38p-1;
static constexpr double ln2_low = 0x1.ef35793c7673p-45;
static constexpr double steps_per_unit = 0x1.71547652b82fep+6;
static constexpr double step_high = 0x1.62e42fefap-7;
static constexpr double step_low = 0x1.cf79abc9e3b3ap-46;
// (ln(1 + x) - x + x^2/2) / x^3 for |x| <= 0.0053
static INLINE double log_tail(double x) {
  return polynomial(x,
    0x1.5555555555555p-2, -0x1.0000000000004p-2, 0x1.99999999999a1p-3,
    -0x1.55555552ff562p-3, 0x1.2492492272a6ep-3, -0x1.00028eb744367p-3,
    0x1.c721182bbb50ep-4);
}
// (exp(x) - 1 - x) / x^2
static INLINE double exp_tail(double x) {
  return polynomial(x,
    0x1p-1, 0x1.5555555554dd4p-3, 0x1.5555555555195p-5,
    0x1.111120af69dd1p-7, 0x1.6c16d10a6f781p-10);
}
};

__device__ const PairTable<double> double_table = {
  {
    0x3ff6c000, 0x3ff6a000, 0x3ff68000, 0x3ff66000, 0x3ff64000, 0x3ff62000, 0x3ff60000, 0x3ff5e000,
    0x3ff5d000, 0x3ff5b000, 0x3ff59000, 0x3ff57000, 0x3ff55000, 0x3ff54000, 0x3ff52000, 0x3ff50000,
    0x3ff4e000, 0x3ff4d000, 0x3ff4b000, 0x3ff49000, 0x3ff48000, 0x3ff46000, 0x3ff44000, 0x3ff43000,
    0x3ff41000, 0x3ff40000, 0x3ff3e000, 0x3ff3d000, 0x3ff3b000, 0x3ff3a000, 0x3ff38000, 0x3ff37000,
    0x3ff35000, 0x3ff34000, 0x3ff32000, 0x3ff31000, 0x3ff2f000, 0x3ff2e000, 0x3ff2d000, 0x3ff2b000,
    0x3ff2a000, 0x3ff29000, 0x3ff27000, 0x3ff26000, 0x3ff25000, 0x3ff23000, 0x3ff22000, 0x3ff21000,
    0x3ff1f000, 0x3ff1e000, 0x3ff1d000, 0x3ff1c000, 0x3ff1a000, 0x3ff19000, 0x3ff18000, 0x3ff17000,
    0x3ff16000, 0x3ff15000, 0x3ff13000, 0x3ff12000, 0x3ff11000, 0x3ff10000, 0x3ff0f000, 0x3ff0e000,
    0x3ff0d000, 0x3ff0b000, 0x3ff0a000, 0x3ff09000, 0x3ff08000, 0x3ff07000, 0x3ff06000, 0x3ff05000,
    0x3ff04000, 0x3ff03000, 0x3ff02000, 0x3ff01000, 0x3ff00000, 0x3fefc000, 0x3fef8000, 0x3fef4000,
    0x3fef0000, 0x3feec000, 0x3fee9000, 0x3fee6000, 0x3fee2000, 0x3fede000, 0x3fedb000, 0x3fed8000,
    0x3fed4000, 0x3fed0000, 0x3fece000, 0x3feca000, 0x3fec7000, 0x3fec4000, 0x3fec1000, 0x3febe000,
    0x3febb000, 0x3feb8000, 0x3feb5000, 0x3feb2000, 0x3feaf000, 0x3feac000, 0x3feaa000, 0x3fea7000,
    0x3fea4000, 0x3fea2000, 0x3fe9f000, 0x3fe9c000, 0x3fe9a000, 0x3fe97000, 0x3fe94000, 0x3fe92000,
    0x3fe90000, 0x3fe8d000, 0x3fe8b000, 0x3fe88000, 0x3fe86000, 0x3fe84000, 0x3fe82000, 0x3fe7f000,
    0x3fe7d000, 0x3fe7b000, 0x3fe79000, 0x3fe76000, 0x3fe74000, 0x3fe72000, 0x3fe70000, 0x3fe6e000},
  {
    -0x1.686c81e9b18p-2, -0x1.62c82f2b9c8p-2, -0x1.5d1bdbf5808p-2,
    -0x1.57677174558p-2, -0x1.51aad872df8p-2, -0x1.4be5f957778p-2,
    -0x1.4618bc21c6p-2, -0x1.404308686a8p-2, -0x1.3d54fa5c1f8p-2,
    -0x1.3772662bfd8p-2, -0x1.31871c9544p-2, -0x1.2b9303ab8ap-2,
    -0x1.2596010df78p-2, -0x1.22941fbcf78p-2, -0x1.1c898c16998p-2,
    -0x1.1675cababa8p-2, -0x1.1058bf9ae48p-2, -0x1.0d46b579ab8p-2,
    -0x1.071b85fcd58p-2, -0x1.00e6c45ad5p-2, -0x1.fb9186d5e4p-3,
    -0x1.ef0adcbdc6p-3, -0x1.e27076e2afp-3, -0x1.dc1bca0abfp-3,
    -0x1.cf6354e09cp-3, -0x1.c8ff7c79aap-3, -0x1.bc286742d9p-3,
    -0x1.b5b519e8fbp-3, -0x1.a8becfc883p-3, -0x1.a23bc1fe2bp-3,
    -0x1.9525a9cf45p-3, -0x1.8e928de887p-3, -0x1.815c0a1435p-3,
    -0x1.7ab890210ep-3, -0x1.6d60fe719dp-3, -0x1.66acd4272bp-3,
    -0x1.59338d9982p-3, -0x1.526e5e3a1bp-3, -0x1.4ba36f39a5p-3,
    -0x1.3dfc2b0eccp-3, -0x1.371fc201e9p-3, -0x1.303d718e48p-3,
    -0x1.2266f190a6p-3, -0x1.1b72ad52f6p-3, -0x1.1478584674p-3,
    -0x1.0671512ca6p-3, -0x1.fec9131dbep-4, -0x1.f0a30c0116p-4,
    -0x1.d4313d66ccp-4, -0x1.c5e548f5bcp-4, -0x1.b78c82bb0ep-4,
    -0x1.a926d3a4aep-4, -0x1.8c345d631ap-4, -0x1.7da766d7b2p-4,
    -0x1.6f0d28ae56p-4, -0x1.60658a9376p-4, -0x1.51b073f062p-4,
    -0x1.42edcbea64p-4, -0x1.253f62f0a2p-4, -0x1.16536eea38p-4,
    -0x1.075983598ep-4, -0x1.f0a30c0118p-5, -0x1.d276b8adbp-5,
    -0x1.b42dd71198p-5, -0x1.95c830ec9p-5, -0x1.58a5bafc9p-5,
    -0x1.39e87b9fecp-5, -0x1.1b0d98923cp-5, -0x1.f829b0e78p-6,
    -0x1.b9fc027af8p-6, -0x1.7b91b07d58p-6, -0x1.3cea443468p-6,
    -0x1.fc0a8b0fcp-7, -0x1.7dc475f81p-7, -0x1.fe02a6b1p-8,
    -0x1.ff00aa2bp-9, 0x0p+0, 0x1.010157589p-7,
    0x1.0205658938p-6, 0x1.8492528c9p-6, 0x1.0415d89e74p-5,
    0x1.466aed42ep-5, 0x1.788595a358p-5, 0x1.aaef2d0fbp-5,
    0x1.eea31c006cp-5, 0x1.1973bd1466p-4, 0x1.333d7f8184p-4,
    0x1.4d3115d208p-4, 0x1.700d30aeacp-4, 0x1.9335e5d594p-4,
    0x1.a4e7640b1cp-4, 0x1.c885801bc4p-4, 0x1.e3707ee304p-4,
    0x1.fe89139dbep-4, 0x1.0ce7ecdcccp-3, 0x1.1aa2b7e23fp-3,
    0x1.28753bc11bp-3, 0x1.365fcb0159p-3, 0x1.4462b9dc9bp-3,
    0x1.527e5e4a1bp-3, 0x1.60b3100b09p-3, 0x1.6f0128b757p-3,
    0x1.7898d85445p-3, 0x1.871213750fp-3, 0x1.95a5adcf7p-3,
    0x1.9f6c407089p-3, 0x1.ae2ca6f673p-3, 0x1.bd087383bep-3,
    0x1.c6ffbc6f01p-3, 0x1.d60a17f903p-3, 0x1.e530effe71p-3,
    0x1.ef5ade4ddp-3, 0x1.f991c6cb3bp-3, 0x1.047e60cde8p-2,
    0x1.09aa572e6c8p-2, 0x1.1178e8227e8p-2, 0x1.16b5ccbacf8p-2,
    0x1.1bf99635a68p-2, 0x1.214456d0eb8p-2, 0x1.2941afb1868p-2,
    0x1.2e9e2bce12p-2, 0x1.3401e12aec8p-2, 0x1.396ce359bcp-2,
    0x1.419b423d5e8p-2, 0x1.4718dc271c8p-2, 0x1.4c9e09e173p-2,
    0x1.522ae0738ap-2, 0x1.57bf753c8dp-2},
  {
    0x1.a89ddea0f7f59p-45, 0x1.ab4242837568p-48, -0x1.ca508d8e0f72p-46,
    -0x1.362a4d5b6506dp-45, -0x1.684e49eb067d5p-49, -0x1.41b6993293eep-47,
    0x1.3d82f484c84ccp-46, 0x1.c42f3ed820b3ap-50, 0x1.e0f1932e350e5p-47,
    -0x1.6bc953ac4fddp-48, -0x1.84fab94cecfd9p-46, 0x1.6db12d6bfb0a5p-45,
    0x1.c610f76c57076p-46, -0x1.65a242853da76p-46, -0x1.fafbc68e75404p-46,
    0x1.f1fc63382a8fp-46, -0x1.6a8c4fd055a66p-45, 0x1.69bf04df8f0d1p-47,
    -0x1.0d1d1707f97bep-46, -0x1.cc68d52e01203p-50, 0x1.d572aab993c87p-47,
    0x1.b26b79c86af24p-45, -0x1.72f4f543fff1p-46, 0x1.c14f9675ccce9p-46,
    -0x1.771239a07d55bp-45, 0x1.7794f689f8434p-45, 0x1.94eb0318bb78fp-46,
    -0x1.691ba27fdc19ep-45, 0x1.ce7a30de4630ep-48, -0x1.58c64dc46c1eap-45,
    -0x1.ad1d904c1d4e3p-45, 0x1.5faad3b0a34adp-46, -0x1.fab5a0dbfc63p-45,
    0x1.bdb9072534a58p-45, -0x1.0e46aa3b2e266p-46, 0x1.5790900e4e1ebp-46,
    -0x1.0ba68b7555d4ap-48, -0x1.0de8b90075b8fp-45, -0x1.79568981bcc36p-45,
    -0x1.8a72a62b8c13fp-45, 0x1.178864d27543ap-48, 0x1.680b5ce3ecb05p-50,
    0x1.4d20ab840e7f6p-45, -0x1.e80a41811a396p-45, -0x1.563451027c75p-46,
    0x1.a47579cdc0a3dp-45, -0x1.575545ca333f2p-45, -0x1.5330be64b8b77p-47,
    0x1.9454379135713p-45, -0x1.d0c57585fbe06p-46, -0x1.b4210878cf032p-45,
    0x1.53935e85baac8p-45, 0x1.37c294d2f5668p-46, 0x1.a66f776fe6ecap-45,
    -0x1.69737c93373dap-45, 0x1.e789c422c7611p-45, 0x1.f025b61c65e57p-46,
    -0x1.bc0eeea7c9acdp-46, 0x1.7d20e092cb1fep-45, 0x1.47c5e768fa309p-46,
    -0x1.1c4c06d2999e2p-46, 0x1.d599e83368e91p-45, -0x1.6a423c78a64bp-46,
    0x1.c827ae5d6704cp-46, 0x1.c148297c5feb8p-45, 0x1.b2b739570ad39p-45,
    0x1.502b7f526feaap-48, -0x1.97fc2ca2eec8ap-45, -0x1.980267c7e09e4p-45,
    -0x1.197fbd465b759p-46, -0x1.88d5493faa639p-45, -0x1.2ba779a52b7eap-45,
    -0x1.f1e7cf6d3a69cp-50, -0x1.4edba4a25e0b1p-48, -0x1.9e23f0dda40e4p-46,
    -0x1.0bc04a086b56ap-45, 0x0p+0, -0x1.0c76b999d2be8p-46,
    -0x1.3dc5b06e2f7d2p-45, -0x1.aa0ba325a0c34p-45, 0x1.111c05cf1d753p-47,
    -0x1.c167375bdfd28p-45, -0x1.08b0d083b3a4cp-46, 0x1.0fc1a353bb42ep-45,
    -0x1.e113e4fc93b7bp-47, -0x1.5325d560d9e9bp-45, -0x1.692b6a81b8848p-49,
    -0x1.53a2582f4e1efp-48, 0x1.c1e8da99ded32p-49, 0x1.3115c3abd47dap-45,
    -0x1.e42b6b94407c8p-47, 0x1.646d1c65aacd3p-45, 0x1.0f684e6766abdp-45,
    -0x1.534d64fa10afdp-45, 0x1.4652dabff5447p-46, 0x1.ca78e44389934p-45,
    -0x1.16d6394d9fa33p-45, 0x1.62fa8234b7289p-51, 0x1.ede9d63b93e7ap-46,
    0x1.633e8e5697dc7p-45, 0x1.1d7526cee0fd8p-45, -0x1.5118de59c21e1p-45,
    -0x1.c661070914305p-46, -0x1.9ae297a0ca116p-45, 0x1.7f22858a0ff6fp-47,
    0x1.9904d6865817ap-45, -0x1.0ae54a356155fp-45, -0x1.d4bc4595412b6p-45,
    -0x1.1ec72c5962bd2p-48, 0x1.4523f207be58ep-45, 0x1.212276041f43p-51,
    -0x1.a211565bb8e11p-51, 0x1.bcbecca0cdf3p-46, 0x1.dbdf10d397f3cp-45,
    -0x1.2bd787a32f2f6p-46, -0x1.c210e63a5f01cp-45, 0x1.b9acdf7a51681p-45,
    0x1.ca6ed5147bdb7p-45, 0x1.a87deba46baeap-47, 0x1.bde7a919e3aebp-45,
    0x1.4300c128d1dc2p-45, 0x1.d07195523adc6p-45, -0x1.5839c5663663dp-47,
    0x1.8e436ec90e09dp-47, -0x1.f27ce0967d675p-45, -0x1.e20891b0ad8a4p-45,
    0x1.ebe708164c759p-45, 0x1.fadedee5d40efp-46},
  {
    0x1p+0, 0x1.02c9a3e778061p+0, 0x1.059b0d3158574p+0,
    0x1.0874518759bc8p+0, 0x1.0b5586cf9890fp+0, 0x1.0e3ec32d3d1a2p+0,
    0x1.11301d0125b51p+0, 0x1.1429aaea92dep+0, 0x1.172b83c7d517bp+0,
    0x1.1a35beb6fcb75p+0, 0x1.1d4873168b9aap+0, 0x1.2063b88628cd6p+0,
    0x1.2387a6e756238p+0, 0x1.26b4565e27cddp+0, 0x1.29e9df51fdee1p+0,
    0x1.2d285a6e4030bp+0, 0x1.306fe0a31b715p+0, 0x1.33c08b26416ffp+0,
    0x1.371a7373aa9cbp+0, 0x1.3a7db34e59ff7p+0, 0x1.3dea64c123422p+0,
    0x1.4160a21f72e2ap+0, 0x1.44e086061892dp+0, 0x1.486a2b5c13cdp+0,
    0x1.4bfdad5362a27p+0, 0x1.4f9b2769d2ca7p+0, 0x1.5342b569d4f82p+0,
    0x1.56f4736b527dap+0, 0x1.5ab07dd485429p+0, 0x1.5e76f15ad2148p+0,
    0x1.6247eb03a5585p+0, 0x1.6623882552225p+0, 0x1.6a09e667f3bcdp+0,
    0x1.6dfb23c651a2fp+0, 0x1.71f75e8ec5f74p+0, 0x1.75feb564267c9p+0,
    0x1.7a11473eb0187p+0, 0x1.7e2f336cf4e62p+0, 0x1.82589994cce13p+0,
    0x1.868d99b4492edp+0, 0x1.8ace5422aa0dbp+0, 0x1.8f1ae99157736p+0,
    0x1.93737b0cdc5e5p+0, 0x1.97d829fde4e5p+0, 0x1.9c49182a3f09p+0,
    0x1.a0c667b5de565p+0, 0x1.a5503b23e255dp+0, 0x1.a9e6b5579fdbfp+0,
    0x1.ae89f995ad3adp+0, 0x1.b33a2b84f15fbp+0, 0x1.b7f76f2fb5e47p+0,
    0x1.bcc1e904bc1d2p+0, 0x1.c199bdd85529cp+0, 0x1.c67f12e57d14bp+0,
    0x1.cb720dcef9069p+0, 0x1.d072d4a07897cp+0, 0x1.d5818dcfba487p+0,
    0x1.da9e603db3285p+0, 0x1.dfc97337b9b5fp+0, 0x1.e502ee78b3ff6p+0,
    0x1.ea4afa2a490dap+0, 0x1.efa1bee615a27p+0, 0x1.f50765b6e454p+0,
    0x1.fa7c1819e90d8p+0},
  {
    0x0p+0, -0x1.19083535b085dp-56, 0x1.d73e2a475b465p-55,
    0x1.186be4bb284ffp-57, 0x1.8a62e4adc610bp-54, 0x1.03a1727c57b53p-59,
    -0x1.6c51039449b3ap-54, -0x1.32fbf9af1369ep-54, -0x1.19041b9d78a76p-55,
    0x1.e5b4c7b4968e4p-55, 0x1.e016e00a2643cp-54, 0x1.dc775814a8495p-55,
    0x1.9b07eb6c70573p-54, 0x1.2bd339940e9d9p-55, 0x1.612e8afad1255p-55,
    0x1.0024754db41d5p-54, 0x1.6f46ad23182e4p-55, 0x1.32721843659a6p-54,
    -0x1.63aeabf42eae2p-54, -0x1.5e436d661f5e3p-56, 0x1.ada0911f09ebcp-55,
    -0x1.ef3691c309278p-58, 0x1.89b7a04ef80dp-59, 0x1.3c1a3b69062fp-56,
    0x1.d4397afec42e2p-56, -0x1.4b309d25957e3p-54, -0x1.07abe1db13cadp-55,
    0x1.9bb2c011d93adp-54, 0x1.6324c054647adp-54, 0x1.ba6f93080e65ep-54,
    -0x1.383c17e40b497p-54, -0x1.bb60987591c34p-54, -0x1.bdd3413b26456p-54,
    -0x1.bbe3a683c88abp-57, -0x1.16e4786887a99p-55, -0x1.0245957316dd3p-54,
    -0x1.41577ee04992fp-55, 0x1.05d02ba15797ep-56, -0x1.d4c1dd41532d8p-54,
    -0x1.fc6f89bd4f6bap-54, 0x1.6e9f156864b27p-54, 0x1.5cc13a2e3976cp-55,
    -0x1.75fc781b57ebcp-57, -0x1.d185b7c1b85d1p-54, 0x1.c7c46b071f2bep-56,
    -0x1.359495d1cd533p-54, -0x1.d2f6edb8d41e1p-54, 0x1.0fac90ef7fd31p-54,
    0x1.7a1cd345dcc81p-54, -0x1.2805e3084d708p-57, -0x1.5584f7e54ac3bp-56,
    0x1.23dd07a2d9e84p-55, 0x1.11065895048ddp-55, 0x1.2884dff483cadp-54,
    0x1.503cbd1e949dbp-56, -0x1.cbc3743797a9cp-54, 0x1.2ed02d75b3707p-55,
    0x1.c2300696db532p-54, -0x1.1a5cd4f184b5cp-54, 0x1.39e8980a9cc8fp-55,
    -0x1.e9c23179c2893p-54, 0x1.dc7f486a4b6bp-54, 0x1.9d3e12dd8a18bp-54,
    0x1.74853f3a5931ep-55},
};

__device__ const WideTable wide_table = {
  {
    0x1.6cp+0, 0x1.64p+0, 0x1.5cp+0,
    0x1.54p+0, 0x1.5p+0, 0x1.48p+0,
    0x1.4p+0, 0x1.3cp+0, 0x1.34p+0,
    0x1.3p+0, 0x1.28p+0, 0x1.24p+0,
    0x1.2p+0, 0x1.1cp+0, 0x1.14p+0,
    0x1.1p+0, 0x1.0cp+0, 0x1.08p+0,
    0x1.04p+0, 0x1p+0, 0x1.fp-1,
    0x1.ep-1, 0x1.d4p-1, 0x1.c8p-1,
    0x1.b8p-1, 0x1.bp-1, 0x1.a4p-1,
    0x1.98p-1, 0x1.9p-1, 0x1.88p-1,
    0x1.7cp-1, 0x1.74p-1},
  {
    -0x1.03fda8b97997fp-1, -0x1.e726aa1e754d2p-2, -0x1.c592fad295b56p-2,
    -0x1.a33760a7f6051p-2, -0x1.91bba891f1709p-2, -0x1.6e221cd9d0cdep-2,
    -0x1.49a784bcd1b8bp-2, -0x1.37124cea4cdedp-2, -0x1.11307dad30b76p-2,
    -0x1.fbc16b902680ap-3, -0x1.acf5e2db4ec94p-3, -0x1.84c2bd02f03b3p-3,
    -0x1.5c01a39fbd688p-3, -0x1.32ae9e278ae1ap-3, -0x1.bc84240adabbap-4,
    -0x1.663f6fac91316p-4, -0x1.0eb389fa29f9bp-4, -0x1.6bad3758efd87p-5,
    -0x1.6e79685c2d22ap-6, 0x0p+0, 0x1.77394c9d958d5p-5,
    0x1.7d60496cfbb4cp-4, 0x1.097e38ce60649p-3, 0x1.563dc29ffacb2p-3,
    0x1.bfc67a7fff4ccp-3, 0x1.f5fd8a9063e35p-3, 0x1.249cd2b13cd6cp-2,
    0x1.4f6fbb2cec598p-2, 0x1.6cb0f6865c8eap-2, 0x1.8a8980abfbd32p-2,
    0x1.b877c57b1b07p-2, 0x1.d7e6c0abc3579p-2},
  {
    0x1p+0, 0x1.059b0d3158574p+0, 0x1.0b5586cf9890fp+0,
    0x1.11301d0125b51p+0, 0x1.172b83c7d517bp+0, 0x1.1d4873168b9aap+0,
    0x1.2387a6e756238p+0, 0x1.29e9df51fdee1p+0, 0x1.306fe0a31b715p+0,
    0x1.371a7373aa9cbp+0, 0x1.3dea64c123422p+0, 0x1.44e086061892dp+0,
    0x1.4bfdad5362a27p+0, 0x1.5342b569d4f82p+0, 0x1.5ab07dd485429p+0,
    0x1.6247eb03a5585p+0, 0x1.6a09e667f3bcdp+0, 0x1.71f75e8ec5f74p+0,
    0x1.7a11473eb0187p+0, 0x1.82589994cce13p+0, 0x1.8ace5422aa0dbp+0,
    0x1.93737b0cdc5e5p+0, 0x1.9c49182a3f09p+0, 0x1.a5503b23e255dp+0,
    0x1.ae89f995ad3adp+0, 0x1.b7f76f2fb5e47p+0, 0x1.c199bdd85529cp+0,
    0x1.cb720dcef9069p+0, 0x1.d5818dcfba487p+0, 0x1.dfc97337b9b5fp+0,
    0x1.ea4afa2a490dap+0, 0x1.f50765b6e454p+0},
};

// The last three take the square of their function's argument.
static INLINE double log2_over_r(double x) {
  return polynomial(x,
    0x1.71547652b82fep+0, -0x1.71547652b82fep-1, 0x1.ec709dc3aacc1p-2,
    -0x1.71547652c1ae1p-2, 0x1.2776c30037544p-2, -0x1.ec709a0f72e73p-3,
    0x1.a65925a7f8cb5p-3, -0x1.718fa5f2975b3p-3);
}
static INLINE double exp2_near_zero(double x) {
  return polynomial(x,
    0x1p+0, 0x1.62e42fefa39efp-1, 0x1.ebfbdff8131c3p-3,
    0x1.c6b08d70400dp-5, 0x1.3b2b1bee88b09p-7, 0x1.5d884e708e6aap-10);
}
static INLINE double atan_over_pi(double x) {
  return polynomial(x,
    0x1.45f306dc9a01ep-2, -0x1.b2995e6bfbbccp-4, 0x1.04c267e870dbbp-4,
    -0x1.7482a541220c4p-5, 0x1.21b058a74541ap-5, -0x1.d95f4aa099d28p-6,
    0x1.8d18f92d8df4fp-6, -0x1.4c00f5f7f3b7p-6, 0x1.0722a860f85fep-6,
    -0x1.6fdb0d55c6743p-7, 0x1.9fe8ff369b755p-8, -0x1.57dd524a0c7fp-9,
    0x1.68f0b2a4a526ap-11, -0x1.63efec702c8bfp-14);
}
static INLINE double sin_pi_over_x(double x) {
  return polynomial(x,
    0x1.921fb5443b587p+1, -0x1.4abbce56ae6e6p+2, 0x1.466bbac8a54e8p+1,
    -0x1.32ca9d79fc665p-1, 0x1.4bc85ccb213adp-4);
}
static INLINE double cos_pi(double x) {
  return polynomial(x,
    0x1p+0, -0x1.3bd3cc989e97ep+2, 0x1.03c1e9f5eae3dp+2,
    -0x1.55cb977e5b5b4p+0, 0x1.db6491ad4d74dp-3);
}
constexpr double pi_over_ln2 = 0x1.22123045b5decp+2;

INLINE DoubleDouble ln2() { return {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56}; }
__device__ const DoubleDouble atanh_series[] = {
    {0x1p+0, 0x0p+0},
    {0x1.5555555555555p-2, 0x1.5555555555555p-56},
    {0x1.999999999999ap-3, -0x1.999999999999ap-57},
    {0x1.2492492492492p-3, 0x1.2492492492492p-57},
    {0x1.c71c71c71c71cp-4, 0x1.c71c71c71c71cp-58},
    {0x1.745d1745d1746p-4, -0x1.745d1745d1746p-59},
    {0x1.3b13b13b13b14p-4, -0x1.3b13b13b13b14p-58},
    {0x1.1111111111111p-4, 0x1.1111111111111p-60},
    {0x1.e1e1e1e1e1e1ep-5, 0x1.e1e1e1e1e1e1ep-61},
    {0x1.af286bca1af28p-5, 0x1.af286bca1af28p-59},
    {0x1.8618618618618p-5, 0x1.8618618618618p-59},
    {0x1.642c8590b2164p-5, 0x1.642c8590b2164p-60},
    {0x1.47ae147ae147bp-5, -0x1.eb851eb851eb8p-61},
    {0x1.2f684bda12f68p-5, 0x1.2f684bda12f68p-59},
    {0x1.1a7b9611a7b96p-5, 0x1.1a7b9611a7b96p-61},
    {0x1.0842108421084p-5, 0x1.0842108421084p-60},
    {0x1.f07c1f07c1f08p-6, -0x1.f07c1f07c1f08p-61},
    {0x1.d41d41d41d41dp-6, 0x1.075075075075p-60},
    {0x1.bacf914c1badp-6, -0x1.bacf914c1badp-60},
    {0x1.a41a41a41a41ap-6, 0x1.069069069069p-60},
    {0x1.8f9c18f9c18fap-6, -0x1.f3831f3831f38p-61}};
__device__ const DoubleDouble exp_series[] = {
    {0x1p+0, 0x0p+0},
    {0x1p+0, 0x0p+0},
    {0x1p-1, 0x0p+0},
    {0x1.5555555555555p-3, 0x1.5555555555555p-57},
    {0x1.5555555555555p-5, 0x1.5555555555555p-59},
    {0x1.1111111111111p-7, 0x1.1111111111111p-63},
    {0x1.6c16c16c16c17p-10, -0x1.f49f49f49f49fp-65},
    {0x1.a01a01a01a01ap-13, 0x1.a01a01a01a01ap-73},
    {0x1.a01a01a01a01ap-16, 0x1.a01a01a01a01ap-76},
    {0x1.71de3a556c734p-19, -0x1.c154f8ddc6cp-73},
    {0x1.27e4fb7789f5cp-22, 0x1.cbbc05b4fa99ap-76},
    {0x1.ae64567f544e4p-26, -0x1.c062e06d1f209p-80},
    {0x1.1eed8eff8d898p-29, -0x1.2aec959e14c06p-83},
    {0x1.6124613a86d09p-33, 0x1.f28e0cc748ebep-87},
    {0x1.93974a8c07c9dp-37, 0x1.05d6f8a2efd1fp-92},
    {0x1.ae7f3e733b81fp-41, 0x1.1d8656b0ee8cbp-97},
    {0x1.ae7f3e733b81fp-45, 0x1.1d8656b0ee8cbp-101},
    {0x1.952c77030ad4ap-49, 0x1.ac981465ddc6cp-103},
    {0x1.6827863b97d97p-53, 0x1.eec01221a8b0bp-107},
    {0x1.2f49b46814157p-57, 0x1.2650f61dbdcb4p-112},
    {0x1.e542ba4020225p-62, 0x1.ea72b4afe3c2fp-120},
    {0x1.71b8ef6dcf572p-66, -0x1.d043ae40c4647p-120},
    {0x1.0ce396db7f853p-70, -0x1.aebcdbd20331cp-124}};

INLINE DoubleDouble third() { return {0x1.5555555555555p-2, 0x1.5555555555555p-56}; }
// The series of ln(1 + x) from x^4 on, over x^4; and of exp(x) from x^3 on, over x^3.
static INLINE double log_from_r4(double x) {
  return polynomial(x,
    -0x1p-2, 0x1.999999999999ap-3, -0x1.5555555555555p-3,
    0x1.2492492492492p-3, -0x1p-3, 0x1.c71c71c71c71cp-4,
    -0x1.999999999999ap-4);
}
static INLINE double exp_from_f3(double x) {
  return polynomial(x,
    0x1.5555555555555p-3, 0x1.5555555555555p-5, 0x1.1111111111111p-7,
    0x1.6c16c16c16c17p-10, 0x1.a01a01a01a01ap-13, 0x1.a01a01a01a01ap-16);
}

constexpr int long_exp_halvings = 8;
constexpr int long_exp_terms[] = {1, 1, 4, 7, 10, 12, 15, 17, 20, 22, 25, 27, 30};  // by the number of words
using LongRow = uint32[12];
__device__ const LongRow long_ln2 = {
    0x00000000, 0xb17217f7, 0xd1cf79ab, 0xc9e3b398, 0x03f2f6af, 0x40f34326,
    0x7298b62d, 0x8a0d175b, 0x8baafa2b, 0xe7b87620, 0x6debac98, 0x559552fb};
__device__ const LongRow inverse_factorials[] = {{
    0x00000001, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000,
    0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000}, {
    0x00000001, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000,
    0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000}, {
    0x00000000, 0x80000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000,
    0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000}, {
    0x00000000, 0x2aaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa,
    0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa}, {
    0x00000000, 0x0aaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa,
    0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa}, {
    0x00000000, 0x02222222, 0x22222222, 0x22222222, 0x22222222, 0x22222222,
    0x22222222, 0x22222222, 0x22222222, 0x22222222, 0x22222222, 0x22222222}, {
    0x00000000, 0x005b05b0, 0x5b05b05b, 0x05b05b05, 0xb05b05b0, 0x5b05b05b,
    0x05b05b05, 0xb05b05b0, 0x5b05b05b, 0x05b05b05, 0xb05b05b0, 0x5b05b05b}, {
    0x00000000, 0x000d00d0, 0x0d00d00d, 0x00d00d00, 0xd00d00d0, 0x0d00d00d,
    0x00d00d00, 0xd00d00d0, 0x0d00d00d, 0x00d00d00, 0xd00d00d0, 0x0d00d00d}, {
    0x00000000, 0x0001a01a, 0x01a01a01, 0xa01a01a0, 0x1a01a01a, 0x01a01a01,
    0xa01a01a0, 0x1a01a01a, 0x01a01a01, 0xa01a01a0, 0x1a01a01a, 0x01a01a01}, {
    0x00000000, 0x00002e3b, 0xc74aad8e, 0x671f5583, 0x911ca002, 0xe3bc74aa,
    0xd8e671f5, 0x583911ca, 0x002e3bc7, 0x4aad8e67, 0x1f558391, 0x1ca002e3}, {
    0x00000000, 0x0000049f, 0x93edde27, 0xd71cbbc0, 0x5b4fa999, 0xe392d877,
    0x7c170b65, 0x559f4e94, 0x3337d2c7, 0x21115b0a, 0x4feef38e, 0x82dccd16}, {
    0x00000000, 0x0000006b, 0x99159fd5, 0x138e3f9d, 0x1f92e0df, 0x71c7880a,
    0xdcbc46da, 0xaab1643c, 0x04a7fbe3, 0x8ea47ca3, 0xd8b8a1c7, 0x232b5876}, {
    0x00000000, 0x00000008, 0xf76c77fc, 0x6c4bdaa2, 0x6d4c3d67, 0xf425f600,
    0xe7ba5b3c, 0xe38ec85a, 0x55b8aa52, 0xf68db50d, 0xa764b825, 0xed98f209}, {
    0x00000000, 0x00000000, 0xb092309d, 0x43684be5, 0x1c198e91, 0xd7b4269d,
    0x9babdfa2, 0x38e39942, 0x06980d1a, 0x12f7354f, 0xd1ccabb4, 0x25f8129e}, {
    0x00000000, 0x00000000, 0x0c9cba54, 0x603e4e90, 0x5d6f8a2e, 0xfd1f2754,
    0x668c46d4, 0xbaebaf84, 0xb75400ef, 0x93a3f185, 0xb38e9e8c, 0xde240154}, {
    0x00000000, 0x00000000, 0x00d73f9f, 0x399dc0f8, 0x8ec32b58, 0x774657f4,
    0x8f5eaf63, 0x83ed943c, 0x0c38ccdc, 0xc5937680, 0x614dc64d, 0xa868cce3}, {
    0x00000000, 0x00000000, 0x000d73f9, 0xf399dc0f, 0x88ec32b5, 0x8774657f,
    0x48f5eaf6, 0x383ed943, 0xc0c38ccd, 0xcc593768, 0x0614dc64, 0xda868cce}, {
    0x00000000, 0x00000000, 0x0000ca96, 0x3b81856a, 0x53593028, 0xcbbb8d7f,
    0xf53ba468, 0xd621d08b, 0x83cf4484, 0x938cc706, 0x1e79b29c, 0x85533575}, {
    0x00000000, 0x00000000, 0x00000b41, 0x3c31dcbe, 0xcbbdd802, 0x44351615,
    0x54bc33cc, 0xef73a807, 0xc0362e79, 0x24a443f2, 0x1e233496, 0xeaf66686}, {
    0x00000000, 0x00000000, 0x00000097, 0xa4da340a, 0x0ab92650, 0xf61dbdcb,
    0x3a5abf5b, 0xa0d03143, 0xc6bf7bb5, 0x88aa546b, 0x0f0f539c, 0x2750563c}, {
    0x00000000, 0x00000000, 0x00000007, 0x950ae900, 0x808941ea, 0x72b4afe3,
    0xc2eaeff7, 0xc80a68dc, 0xfd232c95, 0xe06eea9e, 0xf3f3f761, 0x685d9de9}, {
    0x00000000, 0x00000000, 0x00000000, 0x5c6e3bdb, 0x73d5c62f, 0xbc51bf3b,
    0x9b914861, 0x21e81d5f, 0xdb4ad15c, 0x7866ce38, 0x54c2797e, 0x8b10a5fe}, {
    0x00000000, 0x00000000, 0x00000000, 0x04338e5b, 0x6dfe14a5, 0x143242df,
    0xcce3b1d5, 0xdea1d2ca, 0x2ce07de1, 0x4b4a7dbc, 0xbe08d6fa, 0x1d98078b}, {
    0x00000000, 0x00000000, 0x00000000, 0x002ec368, 0x262c7033, 0xb2f70e09,
    0xbafec4f3, 0x09adfe08, 0xca4c8b09, 0xcb9f1098, 0xe6defe37, 0x6575ea11}, {
    0x00000000, 0x00000000, 0x00000000, 0x0001f2cf, 0x01972f57, 0x7cca4b40,
    0x67ca9d8a, 0x20673feb, 0x086ddb20, 0x687bf606, 0x5ef3f542, 0x4ee4e9c0}, {
    0x00000000, 0x00000000, 0x00000000, 0x000013f3, 0xccdd165f, 0xa8d4e44a,
    0x419776f1, 0x0b893fff, 0x294c1301, 0x4bdbff99, 0xdad68eee, 0x2c1da2f3}, {
    0x00000000, 0x00000000, 0x00000000, 0x000000c4, 0x742fe352, 0x72cd1c79,
    0x0285d358, 0x0a4a33b1, 0x32d1b1f6, 0x3425fffc, 0x12435444, 0x3cc6101d}, {
    0x00000000, 0x00000000, 0x00000000, 0x00000007, 0x46ac70b7, 0x33a8c82a,
    0x6863c575, 0x09dcd281, 0xd2798b54, 0xf8732f68, 0x269a3287, 0x449f0a14}, {
    0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x42862898, 0xd42174dc,
    0xf171470d, 0x52a350a9, 0x353b32b0, 0xbfbaf88c, 0xdccea660, 0x427364ee}, {
    0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x024b3f31, 0x686b15af,
    0x57c61cee, 0xcde2523a, 0xccdebb20, 0x93da4f30, 0xfec9552f, 0x750cce83}};
__device__ const LongRow inverse_counts[] = {{
    0x00000001, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000,
    0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000}, {
    0x00000000, 0x80000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000,
    0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000}, {
    0x00000000, 0x55555555, 0x55555555, 0x55555555, 0x55555555, 0x55555555,
    0x55555555, 0x55555555, 0x55555555, 0x55555555, 0x55555555, 0x55555555}, {
    0x00000000, 0x40000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000,
    0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000}, {
    0x00000000, 0x33333333, 0x33333333, 0x33333333, 0x33333333, 0x33333333,
    0x33333333, 0x33333333, 0x33333333, 0x33333333, 0x33333333, 0x33333333}, {
    0x00000000, 0x2aaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa,
    0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa, 0xaaaaaaaa}, {
    0x00000000, 0x24924924, 0x92492492, 0x49249249, 0x24924924, 0x92492492,
    0x49249249, 0x24924924, 0x92492492, 0x49249249, 0x24924924, 0x92492492}};
