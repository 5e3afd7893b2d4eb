#include "gateway/sqs/codec/params.h"

#include "base/memory.h"

struct param *params_add(struct params *params, struct param *parent, struct slice name)
{
    if (++params->count > PARAMS_MOST)
        return NULL;
    struct param *param = memory_must(arena_allocate(params->arena, sizeof(*param)));
    *param = (struct param){.name = name};
    *(parent->last ? &parent->last->next : &parent->first) = param;
    parent->last = param;
    parent->count++;
    return param;
}

const struct param *param_find(const struct param *parent, const char *name)
{
    struct slice wanted = slice_of_text(name);
    const struct param *member = parent ? parent->first : NULL;
    while (member && !slice_equal(member->name, wanted))
        member = member->next;
    return member;
}

struct slice param_text(const struct param *parent, const char *name)
{
    const struct param *param = param_find(parent, name);
    return param ? param->text : (struct slice){0};
}

const struct param *param_members(const struct param *parent, const char *name)
{
    const struct param *param = param_find(parent, name);
    return param ? param->first : NULL;
}
