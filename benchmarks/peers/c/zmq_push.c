/* Sends the messages of ../python/stream.py flat out, so that no Python sender limits pyzmq. */

#include <stdint.h>
#include <stdio.h>
#include <zmq.h>

enum { CYCLE = 10007, HIGH_WATER_MARK = 100000 };

int main(int argc, char **argv) {
    int mark = HIGH_WATER_MARK;
    void *socket = zmq_socket(zmq_ctx_new(), ZMQ_PUSH);
    if (argc != 2) {
        fputs("usage: zmq_push ENDPOINT\n", stderr);
        return 2;
    }
    if (zmq_setsockopt(socket, ZMQ_SNDHWM, &mark, sizeof mark) == 0 &&
        zmq_bind(socket, argv[1]) == 0) {
        uint64_t message[4] = {0};
        while (zmq_send(socket, message, sizeof message, 0) >= 0) {
            message[0] = (message[0] + 1) % CYCLE;
        }
    }
    fprintf(stderr, "zmq_push: %s\n", zmq_strerror(zmq_errno()));
    return 1;
}
