/* handshake.h: the protocol header, and the methods of channel 0: login, tuning, open and close. */
#pragma once

#include "amqp/connection.h"

void amqp_handshake_begin(amqp_connection *connection, hf_span protocol_header);
/* `payload` has at least the method's id. */
void amqp_handshake_method(amqp_connection *connection, hf_span payload);
