/* The handshake that opens a connection, from both ends. Without keys, Hello gets Welcome. With
 * them:
 *
 *     caller                           callee
 *     Hello (key id, a node's nonce) ->
 *                                    <- Challenge (nonce)
 *     Proof                          ->
 *                                    <- Welcome (to a node: a proof in return)
 *
 * A proof between nodes names both, so that the callee cannot pass it on to a third node.
 *
 * A client that asks for it is welcomed again whenever the members change. Otherwise one that makes
 * no call while every node is replaced would know no address that still leads anywhere. */
#include "cluster/state.h"

#include <xxhash.h>

/* What a caller has claimed, until it has proved that. */
struct key_claim {
    char key_id[LIMIT_NAME_BYTES + 1];
    char peer_id[LIMIT_NAME_BYTES + 1]; /* empty for a client */
    struct nonces nonces;
};

static struct proof prove_between(const struct access_key *key, const char *role,
                                  const char *caller, const char *callee,
                                  const struct nonces *nonces)
{
    char heading[SENTENCE_BYTES];
    snprintf(heading, sizeof(heading), "shardq %s\n%s\n%s\n", role, caller, callee);
    struct proof proof;
    INVARIANT(proof_make(&proof, key->secret, heading,
                         (struct slice){(const uint8_t *)nonces, sizeof(*nonces)}));
    return proof;
}

/* ---- Being called */

static void turn_away(struct node *node, struct request *request, Wire__Status status,
                      const char *why)
{
    struct inbound *connection = request->connection;
    request_fail(request, status, "%s", why);
    disconnect_inbound(node, connection);
}

static void deny(struct node *node, struct request *request, Wire__Denial denial, const char *why)
{
    request->denial = denial;
    turn_away(node, request, WIRE__STATUS__DENIED, why);
}

static void accept_peer(struct node *node, struct peer *peer, struct inbound *connection)
{
    /* The peer has given up its last connection, though the network may have hidden that. */
    struct inbound *last = inbound_find(&node->requests, peer->inbound);
    if (last)
        disconnect_inbound(node, last);
    connection->peer = peer;
    peer->inbound = connection->id;
    peers_redial_soon(&node->peers, peer);
    if (!peer->record)
        metadata_client_poll_soon(&node->metadata);
}

/* The caller frees its `addresses`. */
static Wire__Welcome make_welcome(const struct node *node)
{
    VECTOR(char *) addresses = {0};
    EACH_PEER (peer, &node->peers)
        if (peer_is_member(peer) && peer != node->peers.self)
            VECTOR_PUSH(&addresses, peer->record->address);
    Wire__Welcome result = WIRE__WELCOME__INIT;
    result.node_id = node->peers.self->link.id;
    result.software = "shardq " SHARDQ_VERSION;
    result.addresses = addresses.items;
    result.n_addresses = addresses.count;
    result.cluster_id = node->env.config.cluster_id;
    return result;
}

static uint64_t hash_of_addresses(const Wire__Welcome *result)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < result->n_addresses; i++)
        hash = XXH3_64bits_withSeed(result->addresses[i], strlen(result->addresses[i]), hash);
    return hash;
}

static void welcome(struct node *node, struct request *request, const char *peer_id,
                    struct slice proof)
{
    struct inbound *connection = request->connection;
    if (*peer_id)
        accept_peer(node, peers_ensure(&node->peers, peer_id), connection);
    Wire__Welcome result = make_welcome(node);
    result.version = connection->version;
    result.proof = binary_of(proof);
    connection->told_addresses = hash_of_addresses(&result);
    connection->told_no_cluster = !result.cluster_id;
    INVARIANT(!connection->established);
    connection->established = true;
    request_answer(request, &RESPONSE(WELCOME, welcome, &result));
    free(result.addresses);
}

void handshake_tell_members(struct node *node)
{
    Wire__Welcome result = make_welcome(node);
    uint64_t addresses = hash_of_addresses(&result);
    struct inbound *connection, *next;
    HASH_ITER (hh, node->requests.connections, connection, next) {
        if (!connection->follows_members || !connection->established ||
            connection->told_no_cluster || connection->told_addresses == addresses)
            continue;
        connection->told_addresses = addresses;
        result.version = connection->version;
        env_send(&node->env, connection->id, &RESPONSE(WELCOME, welcome, &result).base);
    }
    free(result.addresses);
}

/* An unknown id is challenged like any other, so that ids cannot be found by trying. */
static void challenge(struct node *node, struct request *request, const Wire__Hello *hello)
{
    struct key_claim *claim = request->connection->claim = NEW(struct key_claim);
    snprintf(claim->key_id, sizeof(claim->key_id), "%s", hello->key_id);
    snprintf(claim->peer_id, sizeof(claim->peer_id), "%s", hello->peer_id);
    if (hello->nonce.len == NONCE_BYTES)
        memcpy(claim->nonces.caller, hello->nonce.data, NONCE_BYTES);
    node->env.io.random(claim->nonces.callee, NONCE_BYTES);
    Wire__Challenge result = WIRE__CHALLENGE__INIT;
    result.nonce = (ProtobufCBinaryData){NONCE_BYTES, claim->nonces.callee};
    result.node_id = node->peers.self->link.id;
    request_answer(request, &RESPONSE(CHALLENGE, challenge, &result));
}

static bool may_be_peer(const struct node *node, const Wire__Hello *hello)
{
    return hello->cluster_id == node->env.config.cluster_id &&
           name_valid((const uint8_t *)hello->peer_id, strlen(hello->peer_id)) &&
           strcmp(hello->peer_id, node->env.config.id) != 0;
}

static void take_hello(struct node *node, struct request *request, const Wire__Hello *hello)
{
    bool admitted = !node->env.keys || (request->connection->key && !*hello->peer_id);
    uint32_t version = lesser(greater(hello->version, hello->newest_version), PROTOCOL_VERSION);
    request->connection->version = version;
    request->connection->follows_members = hello->follow_members && !*hello->peer_id;
    if (version < hello->version || version < PROTOCOL_OLDEST) {
        char why[SENTENCE_BYTES];
        snprintf(why, sizeof(why),
                 "protocol version %u is not spoken here: shardq %s speaks version %d",
                 hello->version, SHARDQ_VERSION, PROTOCOL_VERSION);
        turn_away(node, request, WIRE__STATUS__UNSUPPORTED, why);
    } else if (node->join.probe && request->call.request->id == node->join.nonce) {
        turn_away(node, request, WIRE__STATUS__UNAVAILABLE, "this node has called itself");
    } else if (*hello->peer_id && !env_joined(&node->env)) {
        turn_away(node, request, WIRE__STATUS__UNAVAILABLE, "this node is not running yet");
    } else if (*hello->peer_id && !may_be_peer(node, hello)) {
        deny(node, request, WIRE__DENIAL__NOT_A_MEMBER,
             "this node is not a member of that cluster");
    } else if (admitted) {
        welcome(node, request, hello->peer_id, (struct slice){0});
    } else if (*hello->key_id) {
        challenge(node, request, hello);
    } else {
        deny(node, request, WIRE__DENIAL__NO_KEY,
             *hello->peer_id ? "it takes only members that have a key; give every node the "
                               "same --auth-file"
                             : "it needs an access key; give --access-key-file, or set "
                               "SHARDQ_ACCESS_KEY");
    }
}

static bool claim_holds(const struct node *node, const struct key_claim *claim,
                        const struct access_key *key, struct slice mac)
{
    static const struct access_key nobody = {.secret = "takes as long as a real one"};
    const struct access_key *tried = key ? key : &nobody;
    struct proof proof;
    if (*claim->peer_id)
        proof = prove_between(tried, "caller", claim->peer_id, node->env.config.id, &claim->nonces);
    else
        INVARIANT(proof_make(&proof, tried->secret, CLIENT_HEADING,
                             (struct slice){claim->nonces.callee, NONCE_BYTES}));
    return proof_matches(&proof, mac) && key;
}

static void take_proof(struct node *node, struct request *request, struct slice mac)
{
    struct inbound *connection = request->connection;
    struct key_claim claim = *connection->claim;
    free(connection->claim);
    connection->claim = NULL;
    const struct access_key *key = access_find(node->env.keys, slice_of_text(claim.key_id));
    /* The audit log names only a key that exists: any other id may be a misplaced secret. */
    request->call.access_key = key ? key->mark : 0;
    if (!claim_holds(node, &claim, key, mac)) {
        deny(node, request, key ? WIRE__DENIAL__WRONG_SECRET : WIRE__DENIAL__UNKNOWN_KEY,
             "the access key is unknown, or its secret is wrong; check it against the "
             "node's --auth-file");
    } else if (*claim.peer_id && !key->member) {
        deny(node, request, WIRE__DENIAL__NOT_A_MEMBER, "that access key is not a member key");
    } else {
        struct proof proof =
            prove_between(key, "callee", claim.peer_id, node->env.config.id, &claim.nonces);
        connection->key = key;
        welcome(node, request, claim.peer_id,
                (struct slice){proof.mac, *claim.peer_id ? PROOF_BYTES : 0});
    }
}

void handshake_take(struct node *node, struct request *request)
{
    const Wire__Request *message = request->call.request;
    bool challenged = request->connection->claim;
    request->denial = challenged ? WIRE__DENIAL__BAD_CREDENTIALS : WIRE__DENIAL__NO_KEY;
    if (!challenged && message->op_case == WIRE__REQUEST__OP_HELLO)
        take_hello(node, request, message->hello);
    else if (challenged && message->op_case == WIRE__REQUEST__OP_PROVE)
        take_proof(node, request, binary_slice(message->prove->mac));
    else
        turn_away(node, request, node->env.keys ? WIRE__STATUS__DENIED : WIRE__STATUS__INVALID,
                  challenged ? "a challenge must be answered with a proof"
                             : "a connection must start with Hello");
}

/* ---- Calling */

static void send_hello(struct node *node, uint64_t connection, uint64_t id, Wire__Hello hello)
{
    hello.version = PROTOCOL_OLDEST;
    hello.newest_version = PROTOCOL_VERSION;
    if (node->env.keys && node->env.keys->member)
        hello.key_id = (char *)node->env.keys->member->id;
    Wire__Request request = WIRE__REQUEST__INIT;
    request.id = id;
    request.op_case = WIRE__REQUEST__OP_HELLO;
    request.hello = &hello;
    env_send(&node->env, connection, &request.base);
}

/* The address may be another name for this node's own. The request's id is the nonce of this start,
 * by which take_hello() knows a call from itself. */
void handshake_ask_name(struct node *node, uint64_t connection)
{
    send_hello(node, connection, node->join.nonce, (Wire__Hello)WIRE__HELLO__INIT);
}

const char *handshake_name_in(const Wire__Response *response)
{
    if (response->result_case == WIRE__RESPONSE__RESULT_CHALLENGE)
        return response->challenge->node_id;
    return response->result_case == WIRE__RESPONSE__RESULT_WELCOME ? response->welcome->node_id
                                                                   : "";
}

void handshake_begin(struct node *node, struct peer *peer)
{
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.peer_id = node->peers.self->link.id;
    hello.cluster_id = node->env.config.cluster_id;
    peer->key = node->env.keys ? node->env.keys->member : NULL;
    peer->challenged = false;
    if (peer->key) {
        node->env.io.random(peer->nonces.caller, NONCE_BYTES);
        hello.nonce = (ProtobufCBinaryData){NONCE_BYTES, peer->nonces.caller};
    }
    send_hello(node, peer->connection, 0, hello);
}

static void answer_challenge(struct node *node, struct peer *peer, const uint8_t *nonce)
{
    peer->challenged = true;
    memcpy(peer->nonces.callee, nonce, NONCE_BYTES);
    struct proof proof =
        prove_between(peer->key, "caller", node->env.config.id, peer->link.id, &peer->nonces);
    Wire__Proof prove = WIRE__PROOF__INIT;
    prove.mac = (ProtobufCBinaryData){PROOF_BYTES, proof.mac};
    Wire__Request request = WIRE__REQUEST__INIT;
    request.op_case = WIRE__REQUEST__OP_PROVE;
    request.prove = &prove;
    env_send(&node->env, peer->connection, &request.base);
}

static bool proves_itself(const struct node *node, const struct peer *peer,
                          const Wire__Welcome *result)
{
    if (!peer->key)
        return !node->env.keys;
    struct proof proof =
        prove_between(peer->key, "callee", node->env.config.id, peer->link.id, &peer->nonces);
    return peer->challenged && proof_matches(&proof, binary_slice(result->proof));
}

/* A peer is dialled twice a second, so only the first failure in a row is logged. */
static void give_up(struct node *node, struct peer *peer, const char *why)
{
    if (!peer->refusal_logged)
        env_log(&node->env, NODE_WARNING, "cannot work with node %s at %s: %s", peer->link.id,
                peer->record->address, why);
    peer->refusal_logged = true;
    disconnect_peer(node, peer, why);
}

bool handshake_answered(struct node *node, struct peer *peer, struct slice message)
{
    struct arena arena = {0};
    const Wire__Response *response =
        arena_decode(&arena, &wire__response__descriptor, message.data, message.size);
    if (response && (response->status == WIRE__STATUS__DENIED ||
                     response->status == WIRE__STATUS__UNSUPPORTED)) {
        give_up(node, peer, response->error);
    } else if (!response || strcmp(handshake_name_in(response), peer->link.id) != 0) {
        disconnect_peer(node, peer, "it refused the connection");
    } else if (response->result_case == WIRE__RESPONSE__RESULT_CHALLENGE) {
        if (peer->key && !peer->challenged && response->challenge->nonce.len == NONCE_BYTES)
            answer_challenge(node, peer, response->challenge->nonce.data);
        else
            give_up(node, peer, "its challenge makes no sense");
    } else if (!proves_itself(node, peer, response->welcome)) {
        give_up(node, peer,
                "it did not prove that it has the member key; give every node the same "
                "--auth-file");
    } else {
        peer->refusal_logged = false;
        peers_mark_established(&node->peers, peer);
    }
    arena_free(&arena);
    return peer->established;
}
