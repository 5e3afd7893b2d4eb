/* Keeps the pages of other sites from using the API through a visitor's browser. */
#pragma once

#include "gateway/core/http.h"

/* Whether a browser says that the request comes from a page that this port did not serve. */
bool site_is_foreign(const struct http_request *request);

/* Whether a browser sent it to a name that some site may have pointed at this node (DNS rebinding).
 * That matters only without keys, since a browser keeps a login to the name that it was given for.
 */
bool site_may_be_rebound(const struct http_request *request, bool changes, const char *own_hosts);
