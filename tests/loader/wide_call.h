#pragma once

// A name that Deft exports and does not hook, with as many arguments as any driver function has.
int cuTexRefSetMipmapLevelClamp(long w1, long w2, long w3, long w4, long w5, long w6, long w7, long w8,
                                long w9, long w10, long w11, long w12, long w13, long w14, long w15, long w16,
                                float f1, float f2);
