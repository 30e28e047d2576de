package holdfast;

import static holdfast.Checks.PATIENCE_MS;
import static holdfast.Checks.expect;
import static holdfast.Checks.next;
import static holdfast.Checks.onLoopback;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Address;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConfirmCallback;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.MessageProperties;
import com.rabbitmq.client.Recoverable;
import com.rabbitmq.client.RecoveryListener;
import com.rabbitmq.client.Return;
import com.rabbitmq.client.RpcClient;
import com.rabbitmq.client.RpcClientParams;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;

/** Programs written as any user of the Java client would. Arguments: PORTS SCENARIO. */
public final class Scenarios {
    private final Connection connection;
    private final Channel channel;
    private final String queue = "java-" + UUID.randomUUID();

    private Scenarios(Connection connection) throws IOException {
        this.connection = connection;
        channel = connection.createChannel();
        channel.queueDeclare(queue, true, false, false, null);
    }

    public static void main(String[] arguments) throws Exception {
        Address[] addresses = Address.parseAddresses(onLoopback(arguments[0]));
        var factory = new ConnectionFactory();
        factory.setNetworkRecoveryInterval(200);
        try (Connection connection = factory.newConnection(addresses)) {
            new Scenarios(connection).run(arguments[1]);
        }
        System.out.println("passed");
    }

    private void run(String name) throws Exception {
        switch (name) {
            case "confirm-each" -> confirmInBatches(100, 1);
            case "confirm-batches" -> confirmInBatches(2000, 100);
            case "confirm-asynchronously" -> confirmAsynchronously();
            case "manual-acks" -> manualAcks();
            case "returns" -> returns();
            case "transactions" -> transactions();
            case "direct-reply" -> directReply();
            case "large-bodies" -> largeBodies();
            case "recovery" -> recovery();
            default -> throw new IllegalArgumentException(name);
        }
    }

    private void confirmInBatches(int count, int batch) throws Exception {
        channel.confirmSelect();
        for (String text : numbered(count)) {
            if (channel.getNextPublishSeqNo() % batch == 0) sendConfirmed(text);
            else send(text);
        }
        expectTexts(numbered(count), consume(queue));
    }

    private void confirmAsynchronously() throws Exception {
        var outstanding = new ConcurrentSkipListSet<Long>();
        var outcomes = new LinkedBlockingQueue<String>();
        ConfirmCallback acked = (tag, multiple) -> {
            if (!outstanding.remove(tag)) outcomes.add("second outcome for " + tag);
            if (multiple) outstanding.headSet(tag).clear();
            if (outstanding.isEmpty()) outcomes.add("all acked");
        };
        channel.confirmSelect();
        channel.addConfirmListener(acked, (tag, multiple) -> outcomes.add("nack for " + tag));
        for (long tag = 1; tag <= 5000; tag++) outstanding.add(tag);
        for (String text : numbered(5000)) send(text);
        expect("all acked", next(outcomes));
        expectTexts(numbered(5000), consume(queue));
    }

    private void manualAcks() throws Exception {
        channel.confirmSelect();
        for (String text : numbered(5)) sendConfirmed(text);
        try (Channel worker = connection.createChannel()) {
            for (int i = 0; i < 5; i++) worker.basicGet(queue, false);
            worker.basicAck(2, true);
            worker.basicReject(3, false);
            worker.basicNack(4, false, true);
        }
        for (Delivery delivery : expectTexts(List.of("3", "4"), consume(queue))) {
            expect(true, delivery.getEnvelope().isRedeliver());
        }
    }

    private void returns() throws Exception {
        var returns = new LinkedBlockingQueue<Return>();
        channel.addReturnListener(returned -> returns.add(returned));
        channel.confirmSelect();
        channel.basicPublish("amq.direct", queue, true, null, bytes("unroutable"));
        channel.waitForConfirmsOrDie(PATIENCE_MS);
        Return returned = returns.remove();
        expect("312 NO_ROUTE", returned.getReplyCode() + " " + returned.getReplyText());
        expect(bytes("unroutable"), returned.getBody());
    }

    private void transactions() throws Exception {
        channel.txSelect();
        send("rolled back");
        channel.txRollback();
        send("request");
        expect(null, channel.basicGet(queue, false));
        channel.txCommit();
        channel.basicAck(channel.basicGet(queue, false).getEnvelope().getDeliveryTag(), false);
        send("result");
        channel.txCommit();
        channel.close();
        expectTexts(List.of("result"), consume(queue));
    }

    private void directReply() throws Exception {
        channel.basicConsume(queue, true, (tag, request) -> {
            BasicProperties asked = request.getProperties();
            var properties = new BasicProperties.Builder().correlationId(asked.getCorrelationId());
            channel.basicPublish(
                    "", asked.getReplyTo(), properties.build(), bytes("re " + text(request)));
        }, tag -> {});
        var parameters = new RpcClientParams().channel(connection.createChannel());
        try (var client =
                new RpcClient(parameters.exchange("").routingKey(queue).timeout(PATIENCE_MS))) {
            for (String text : numbered(20)) expect("re " + text, client.stringCall(text));
        }
    }

    private void largeBodies() throws Exception {
        BlockingQueue<Delivery> inbox = consume(queue);
        for (int size : new int[] {0, 200_000, 16 << 20}) {
            var body = new byte[size];
            new Random(size).nextBytes(body);
            channel.basicPublish("", queue, MessageProperties.PERSISTENT_BASIC, body);
            expect(body, next(inbox).getBody());
        }
    }

    /** The caller restarts the broker, or ends the leader, when this prints "ready". */
    private void recovery() throws Exception {
        var recoveries = new LinkedBlockingQueue<Recoverable>();
        ((Recoverable) connection).addRecoveryListener(new RecoveryListener() {
            @Override
            public void handleRecovery(Recoverable recovered) {
                recoveries.add(recovered);
            }

            @Override
            public void handleRecoveryStarted(Recoverable recovering) {}
        });
        String exchange = queue;
        channel.exchangeDeclare(exchange, "fanout");
        String temporary = channel.queueDeclare().getQueue();
        channel.queueBind(temporary, exchange, "");
        BlockingQueue<Delivery> events = consume(temporary);
        var unacked = new LinkedBlockingQueue<Delivery>();
        channel.basicConsume(queue, false, (tag, delivery) -> unacked.add(delivery), tag -> {});
        channel.confirmSelect();
        sendConfirmed("before");
        expectTexts(List.of("before"), unacked);

        System.out.println("ready");
        next(recoveries);

        sendConfirmed("after");
        List<Delivery> deliveries = expectTexts(List.of("before", "after"), unacked);
        expect(true, deliveries.get(0).getEnvelope().isRedeliver());
        channel.basicPublish(exchange, "", null, bytes("event"));
        expectTexts(List.of("event"), events);
    }

    private void send(String text) throws IOException {
        channel.basicPublish("", queue, MessageProperties.PERSISTENT_TEXT_PLAIN, bytes(text));
    }

    private void sendConfirmed(String text) throws Exception {
        send(text);
        channel.waitForConfirmsOrDie(PATIENCE_MS);
    }

    /** Acks and keeps all that comes, on a channel of its own. */
    private BlockingQueue<Delivery> consume(String source) throws IOException {
        var inbox = new LinkedBlockingQueue<Delivery>();
        Channel consumer = connection.createChannel();
        consumer.basicQos(50);
        consumer.basicConsume(source, false, (tag, delivery) -> {
            consumer.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
            inbox.add(delivery);
        }, tag -> {});
        return inbox;
    }

    private static List<Delivery> expectTexts(List<String> texts, BlockingQueue<Delivery> inbox)
            throws InterruptedException {
        var deliveries = new ArrayList<Delivery>();
        for (String text : texts) {
            Delivery delivery = next(inbox);
            expect(text, text(delivery));
            deliveries.add(delivery);
        }
        return deliveries;
    }

    private static List<String> numbered(int count) {
        return IntStream.range(0, count).mapToObj(String::valueOf).toList();
    }

    private static byte[] bytes(String text) {
        return text.getBytes(UTF_8);
    }

    private static String text(Delivery delivery) {
        return new String(delivery.getBody(), UTF_8);
    }
}
