package holdfast;

import static holdfast.Checks.PATIENCE_MS;
import static holdfast.Checks.expect;
import static holdfast.Checks.next;
import static holdfast.Checks.onLoopback;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.List;
import java.util.UUID;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.springframework.amqp.core.AcknowledgeMode;
import org.springframework.amqp.core.BindingBuilder;
import org.springframework.amqp.core.DirectExchange;
import org.springframework.amqp.core.ExchangeBuilder;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.core.QueueBuilder.Overflow;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.api.ChannelAwareMessageListener;
import org.springframework.amqp.rabbit.transaction.RabbitTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

/** Programs written as any user of Spring AMQP would. Arguments: PORTS SCENARIO. */
public final class SpringScenarios {
    private final CachingConnectionFactory factory;
    private final RabbitAdmin admin;
    private final RabbitTemplate template;

    private SpringScenarios(CachingConnectionFactory factory) {
        this.factory = factory;
        admin = new RabbitAdmin(factory);
        template = new RabbitTemplate(factory);
    }

    public static void main(String[] arguments) throws Exception {
        var factory = new CachingConnectionFactory();
        factory.setAddresses(onLoopback(arguments[0]));
        // The factory's own threads would keep the program alive for another minute.
        var threads = Executors.newCachedThreadPool();
        factory.setExecutor(threads);
        try {
            new SpringScenarios(factory).run(arguments[1]);
        } finally {
            factory.destroy();
            threads.shutdown();
        }
        System.out.println("passed");
    }

    private void run(String name) throws Exception {
        switch (name) {
            case "confirms-and-returns" -> confirmsAndReturns();
            case "transactions" -> transactions();
            case "manual-ack-listener" -> manualAckListener();
            case "delay" -> delay();
            case "fail-over" -> failOver();
            default -> throw new IllegalArgumentException(name);
        }
    }

    private void confirmsAndReturns() throws Exception {
        factory.setPublisherConfirmType(CachingConnectionFactory.ConfirmType.CORRELATED);
        factory.setPublisherReturns(true);
        template.setMandatory(true);
        String queue = declare(durable().maxLength(1).overflow(Overflow.rejectPublish));

        expect(true, confirmed(queue, "stored", new CorrelationData()));
        expect(false, confirmed(queue, "refused", new CorrelationData()));
        var unroutable = new CorrelationData();
        expect(true, confirmed(uniqueName(), "returned", unroutable));
        expect(312, unroutable.getReturned().getReplyCode());
        expect("returned", text(unroutable.getReturned().getMessage()));

        expect("stored", template.receiveAndConvert(queue));
        expect(null, template.receiveAndConvert(queue));
    }

    private void transactions() {
        template.setChannelTransacted(true);
        var transaction = new TransactionTemplate(new RabbitTransactionManager(factory));
        String requests = declare(durable());
        String results = declare(durable());
        template.convertAndSend(requests, "request");

        for (String result : List.of("rolled back", "committed")) {
            transaction.executeWithoutResult(status -> {
                expect("request", template.receiveAndConvert(requests));
                template.convertAndSend(results, result);
                expect(null, template.receiveAndConvert(results));
                if (result.equals("rolled back")) status.setRollbackOnly();
            });
        }
        expect("committed", template.receiveAndConvert(results));
        factory.resetConnection();
        expect(null, template.receiveAndConvert(requests));
        expect(null, template.receiveAndConvert(results));
    }

    private void manualAckListener() throws Exception {
        String dead = declare(durable());
        String queue = declare(durable().quorum().deliveryLimit(2).deadLetterExchange("")
                .deadLetterRoutingKey(dead));
        var seen = new LinkedBlockingQueue<String>();
        var container = new SimpleMessageListenerContainer(factory);
        container.setQueueNames(queue);
        container.setAcknowledgeMode(AcknowledgeMode.MANUAL);
        container.setMessageListener((ChannelAwareMessageListener) (message, channel) -> {
            long tag = message.getMessageProperties().getDeliveryTag();
            if (text(message).equals("good")) channel.basicAck(tag, false);
            else channel.basicNack(tag, false, text(message).equals("poison"));
            seen.add(text(message));
        });
        container.start();
        try {
            template.convertAndSend(queue, "good");
            expect("good", next(seen));
            template.convertAndSend(queue, "invalid");
            expect("rejected", reasonOfDeath(template.receive(dead, PATIENCE_MS)));
            template.convertAndSend(queue, "poison");
            expect("delivery_limit", reasonOfDeath(template.receive(dead, PATIENCE_MS)));
        } finally {
            container.stop();
        }
        expect(List.of("invalid", "poison", "poison", "poison"), List.copyOf(seen));
        expect(null, template.receive(queue));
    }

    private void delay() {
        DirectExchange exchange = ExchangeBuilder.directExchange(uniqueName()).delayed().build();
        String queue = declare(durable());
        admin.declareExchange(exchange);
        admin.declareBinding(BindingBuilder.bind(new Queue(queue)).to(exchange).with("key"));

        long started = System.nanoTime();
        template.convertAndSend(exchange.getName(), "key", "later", message -> {
            message.getMessageProperties().setDelayLong(300L);
            return message;
        });
        expect("later", template.receiveAndConvert(queue, PATIENCE_MS));
        expect(true, TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - started) >= 300);
    }

    /** The caller ends the leader when this prints "ready". */
    private void failOver() throws Exception {
        factory.setPublisherConfirmType(CachingConnectionFactory.ConfirmType.CORRELATED);
        String queue = declare(durable().quorum());
        var seen = new LinkedBlockingQueue<String>();
        var container = new SimpleMessageListenerContainer(factory);
        container.setQueueNames(queue);
        container.setRecoveryInterval(200);
        container.setAcknowledgeMode(AcknowledgeMode.MANUAL);
        container.setMessageListener(message ->
                seen.add(text(message) + " " + message.getMessageProperties().isRedelivered()));
        container.start();
        try {
            expect(true, confirmed(queue, "before", new CorrelationData()));
            expect("before false", next(seen));
            System.out.println("ready");
            expect("before true", next(seen));
            expect(true, confirmed(queue, "after", new CorrelationData()));
            expect(true, next(seen).startsWith("after"));
        } finally {
            container.stop();
        }
    }

    private boolean confirmed(String queue, String text, CorrelationData correlation)
            throws Exception {
        template.convertAndSend("", queue, text, correlation);
        return correlation.getFuture().get(PATIENCE_MS, TimeUnit.MILLISECONDS).ack();
    }

    private String declare(QueueBuilder queue) {
        return admin.declareQueue(queue.build());
    }

    private static QueueBuilder durable() {
        return QueueBuilder.durable(uniqueName());
    }

    private static String uniqueName() {
        return "spring-" + UUID.randomUUID();
    }

    private static Object reasonOfDeath(Message message) {
        return message.getMessageProperties().getXDeathHeader().get(0).get("reason");
    }

    private static String text(Message message) {
        return new String(message.getBody(), UTF_8);
    }
}
