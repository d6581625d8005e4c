#pragma once

// An asm statement cannot take an array, so these macros spell its registers out.
// TCGEN05_EACH_n(FIRST, NEXT) is FIRST(0) NEXT(1) ... NEXT(n - 1).

// clang-format off
#define TCGEN05_EACH_1(F, N) F(0)
#define TCGEN05_EACH_2(F, N) TCGEN05_EACH_1(F, N) N(1)
#define TCGEN05_EACH_4(F, N) TCGEN05_EACH_2(F, N) N(2) N(3)
#define TCGEN05_EACH_8(F, N) TCGEN05_EACH_4(F, N) N(4) N(5) N(6) N(7)
#define TCGEN05_EACH_16(F, N) TCGEN05_EACH_8(F, N) N(8) N(9) N(10) N(11) N(12) N(13) N(14) N(15)
#define TCGEN05_EACH_32(F, N) TCGEN05_EACH_16(F, N) \
  N(16) N(17) N(18) N(19) N(20) N(21) N(22) N(23) N(24) N(25) N(26) N(27) N(28) N(29) N(30) N(31)
#define TCGEN05_EACH_48(F, N) TCGEN05_EACH_32(F, N) \
  N(32) N(33) N(34) N(35) N(36) N(37) N(38) N(39) N(40) N(41) N(42) N(43) N(44) N(45) N(46) N(47)
#define TCGEN05_EACH_64(F, N) TCGEN05_EACH_48(F, N) \
  N(48) N(49) N(50) N(51) N(52) N(53) N(54) N(55) N(56) N(57) N(58) N(59) N(60) N(61) N(62) N(63)
#define TCGEN05_EACH_80(F, N) TCGEN05_EACH_64(F, N) \
  N(64) N(65) N(66) N(67) N(68) N(69) N(70) N(71) N(72) N(73) N(74) N(75) N(76) N(77) N(78) N(79)
#define TCGEN05_EACH_96(F, N) TCGEN05_EACH_80(F, N) \
  N(80) N(81) N(82) N(83) N(84) N(85) N(86) N(87) N(88) N(89) N(90) N(91) N(92) N(93) N(94) N(95)
#define TCGEN05_EACH_112(F, N) TCGEN05_EACH_96(F, N) \
  N(96) N(97) N(98) N(99) N(100) N(101) N(102) N(103) N(104) N(105) N(106) N(107) \
  N(108) N(109) N(110) N(111)
#define TCGEN05_EACH_128(F, N) TCGEN05_EACH_112(F, N) \
  N(112) N(113) N(114) N(115) N(116) N(117) N(118) N(119) N(120) N(121) N(122) N(123) \
  N(124) N(125) N(126) N(127)
// clang-format on

#define TCGEN05_FIRST_NAME(i) "%" #i
#define TCGEN05_NEXT_NAME(i) ", %" #i

// The operand list "{%0, %1, ...}" of `count` registers.
#define TCGEN05_REGISTER_NAMES(count) \
  "{" TCGEN05_EACH_##count(TCGEN05_FIRST_NAME, TCGEN05_NEXT_NAME) "}"
