/* How uneven a load is: the busiest node's over the mean, both per unit of weight. 1 is even. */
#pragma once

#include <stdint.h>

/* All zero is a load on no node. */
struct load {
    double sum;
    double weight;
    double greatest; /* per unit of weight */
};

static inline void load_add(struct load *load, uint64_t amount, uint32_t weight)
{
    double share = (double)amount / weight;
    load->sum += (double)amount;
    load->weight += weight;
    load->greatest = share > load->greatest ? share : load->greatest;
}

static inline double load_skew(struct load load)
{
    return load.sum > 0 ? load.greatest * load.weight / load.sum : 1;
}
